"""Taking chats away for good: first their keys, then their rows."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, case, delete, select, tuple_, update

from turnkeep.store import tables
from turnkeep.store.tables import chats, keys, list_rows
from turnkeep.store.transaction import Tx
from turnkeep.store.wakeups import outcome_topic, state_topic

_BATCH_ROWS = 500
OF_A_TURN = tables.chunks, tables.journal, tables.requests, tables.pins, tables.turns
_OF_A_CHAT = (
    *(table.c.chat_id for table in (*OF_A_TURN, tables.summaries, tables.log, tables.commands, tables.shares)),
    tables.payloads.c.key_id,
    tables.inbox.c.chat_id,
)


def destroy_keys(tx: Tx, key_ids: Sequence[str] | Select[Any]) -> None:
    """The row stays. It tells "destroyed" from "unknown", and deleting it would make SQLite copy its neighbours."""
    tx.run(update(keys).where(keys.c.id.in_(key_ids)).values(wrapped=None, parent_id=None))


def withdraw(tx: Tx, which: ColumnElement[bool], **changes: Any) -> None:
    """Close locked chats to everyone: attempts are fenced off, readers woken and list rows taken back."""
    ids = select(chats.c.id).where(which)
    for (chat_id,) in tx.all(ids.where((chats.c.current > 0) | (chats.c.status == "reserved"))):
        tx.topics.update((state_topic(chat_id), outcome_topic(chat_id)))
    following = select(chats.c.version + 1).where(chats.c.id == list_rows.c.chat_id).scalar_subquery()
    tx.run(update(list_rows).where(list_rows.c.chat_id.in_(ids)).values(listed=False, pending=following))
    closed = {
        "version": chats.c.version + 1,
        "epoch": chats.c.epoch + 1,
        "state": case((chats.c.current > 0, "cancelled"), else_=chats.c.state),
        "current": 0,
        "queued": 0,
        "waits": "",
        "title_source": "opening",
        **dict.fromkeys(("opening", "title", "preview")),
    }
    tx.run(update(chats).where(which).values(closed | changes))


def bury(tx: Tx, which: ColumnElement[bool]) -> None:
    """Destroy the keys of locked chats, and leave tombstones that lead to nobody."""
    destroy_keys(tx, select(chats.c.id).where(which))
    withdraw(tx, which, status="erased", **dict.fromkeys(("subject", "subject_id", "owner", "owner_id")))


def purge_batch(tx: Tx, chat_ids: Sequence[str]) -> bool:
    """Delete some rows of buried chats, and say whether any may be left."""
    room = _BATCH_ROWS
    for column in _OF_A_CHAT:
        primary_key = column.table.primary_key.columns
        some = select(*primary_key).where(column.in_(chat_ids)).limit(room)
        room -= tx.run(delete(column.table).where(tuple_(*primary_key).in_(some)))
        if room <= 0:
            return True
    return False
