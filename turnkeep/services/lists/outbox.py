"""List rows that have yet to be published: a person's to their workflow, and a team's to its members' consoles."""

import secrets
from collections.abc import Sequence

from sqlalchemy import bindparam, case, delete, exists, select, true, update

from turnkeep.core.listing import Change, Shelf
from turnkeep.core.records import ChatRow
from turnkeep.store import paging
from turnkeep.store.tables import chats, list_rows, list_stamps, members
from turnkeep.store.topics import list_topic
from turnkeep.store.transaction import Row, Tx, optimistic, runs_on_loop

BATCH_ROWS = 400

_ROWS = select(
    list_rows.c.list_id,
    list_rows.c.chat_id,
    list_rows.c.listed,
    list_rows.c.removed,
    list_rows.c.pinned,
    list_rows.c.archived,
    chats.c.status,
    chats.c.activity_at,
    chats.c.version,
    chats.c.agent,
    chats.c.owner_id,
).join(chats, chats.c.id == list_rows.c.chat_id)

_OF_LIST, _KEY = list_rows.c.list_id == bindparam("list"), (list_rows.c.list_id, list_rows.c.chat_id)
# Found in the index alone: asked for whole rows, SQLite walks every row of a list instead.
_first = select(*_KEY).where(list_rows.c.pending.is_not(None), _OF_LIST).order_by(*_KEY).limit(BATCH_ROWS).subquery()
_PENDING_OF = _ROWS.join(_first, (_first.c.list_id == list_rows.c.list_id) & (_first.c.chat_id == list_rows.c.chat_id))
_ALL_OF = (
    _ROWS.where(_OF_LIST, list_rows.c.chat_id > bindparam("after")).order_by(list_rows.c.chat_id).limit(BATCH_ROWS)
)
_HEARD = _OF_LIST, list_rows.c.chat_id == bindparam("chat"), list_rows.c.pending <= bindparam("version")
_MARKS_MATTER = (list_rows.c.removed | (list_rows.c.read_count > 0)) & exists().where(
    chats.c.id == list_rows.c.chat_id, chats.c.status == "live"
)
_FORGET = delete(list_rows).where(*_HEARD, ~list_rows.c.listed, ~_MARKS_MATTER)
_CLEAR = update(list_rows).where(*_HEARD).values(pending=None)
_IS_OTHERS = list_rows.c.list_id != bindparam("owner")
_ADD = (
    update(list_rows)
    .where(list_rows.c.chat_id == bindparam("chat"), list_rows.c.listed == true())
    .values(
        pending=bindparam("version"),
        activity_at=case((_IS_OTHERS, bindparam("at", type_=chats.c.activity_at.type))),
        agent=case((_IS_OTHERS, bindparam("folded_agent", type_=chats.c.agent.type))),
    )
)
_IS_TEAM = exists().where(members.c.id == list_rows.c.list_id, members.c.kind == "team")
_WITH_PENDING = (
    select(list_rows.c.list_id, _IS_TEAM).where(list_rows.c.pending.is_not(None)).group_by(list_rows.c.list_id)
)


def add(tx: Tx, chat: ChatRow) -> None:
    """Have every list that shows this chat hear of its present version."""
    place = {"at": chat.activity_at, "folded_agent": chat.agent.casefold()}
    tx.defer(_ADD, chat=chat.id, owner=chat.owner_id, version=chat.version, **place)


def _change(row: Row) -> Change:
    is_shown = row.listed and not row.removed and row.status == "live"
    shelf = Shelf(row.agent, row.archived, row.owner_id == row.list_id) if is_shown else None
    return Change((row.pinned, row.activity_at, row.chat_id, row.version), shelf)


def lists_after(tx: Tx, after: str) -> Sequence[Row]:
    """Those that have pending rows, each with whether it is a team's."""
    return paging.batch_after(tx, _WITH_PENDING, after)


@runs_on_loop
def pending_of(tx: Tx, list_id: str) -> list[Change]:
    return [_change(row) for row in tx.all(_PENDING_OF, list=list_id)]


def all_of(tx: Tx, list_id: str, after_chat: str) -> list[Change]:
    return [_change(row) for row in tx.all(_ALL_OF, list=list_id, after=after_chat)]


@optimistic
def acknowledge(tx: Tx, list_id: str, changes: Sequence[Change]) -> None:
    heard = []
    for change in changes:
        _, _, chat_id, version = change.row
        heard.append(({"list": list_id, "chat": chat_id, "version": version}, change.shelf))
    tx.defer_each(_FORGET, [row for row, shelf in heard if shelf is None])
    tx.defer_each(_CLEAR, [row for row, _ in heard])
    tx.put(list_stamps, [{"list_id": list_id, "stamp": secrets.token_hex(8)}], replace=("stamp",))
    tx.topics.add(list_topic(list_id))
