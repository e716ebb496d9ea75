"""Taking chats away for good: first their keys, then their rows."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, case, delete, select, tuple_, update

from turnkeep.services.outward import dispatches
from turnkeep.store import content, tables
from turnkeep.store.tables import chats, keys, list_rows
from turnkeep.store.topics import outcome_topic, state_topic
from turnkeep.store.transaction import Tx

_BATCH_ROWS = 500


def destroy_keys(tx: Tx, key_ids: Sequence[str] | Select[Any]) -> None:
    """The row stays. It tells "destroyed" from "unknown", and deleting it would make SQLite copy its neighbours."""
    tx.run(update(keys).where(keys.c.id.in_(key_ids)).values(wrapped=None, parent_id=None))


def withdraw(tx: Tx, which: ColumnElement[bool], **changes: Any) -> None:
    """Close locked chats to everyone: attempts are fenced off, readers woken and list rows taken back."""
    dispatches.follow_withdrawal(tx, which)
    ids = select(chats.c.id).where(which)
    for chat_id in tx.scalars(ids.where((chats.c.current > 0) | (chats.c.status == "reserved"))):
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
        **dict.fromkeys(("opening", "title", "preview", "deciders")),
    }
    tx.run(update(chats).where(which).values(closed | changes))


def tombstone(tx: Tx, which: ColumnElement[bool]) -> None:
    """Destroy the keys of locked chats, and leave rows that name no owner or subject."""
    destroy_keys(tx, select(chats.c.id).where(which))
    withdraw(tx, which, status="erased", **dict.fromkeys(("subject", "subject_id", "owner", "owner_id")))


def purge_batch(tx: Tx, chat_ids: Sequence[str]) -> bool:
    """Delete some rows of chats whose keys are destroyed, and say whether any may be left."""
    room = _BATCH_ROWS
    for table in tables.OF_CHATS:
        primary_key = table.primary_key.columns
        some = select(*primary_key).where(content.chat_column(table).in_(chat_ids)).limit(room)
        room -= tx.run(delete(table).where(tuple_(*primary_key).in_(some)))
        if room <= 0:
            return True
    return False
