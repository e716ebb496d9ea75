"""A person's own marks on a chat. They outlast the share, so whoever gets the chat back finds it as they left it.

A team's chat joins a member's own list only while they have it pinned or archived. Otherwise the team's list gives
its place, so that a turn costs the same however many members have read it.
"""

from typing import Any

from sqlalchemy import bindparam, exists, update

from turnkeep.core.commands import MarkKind
from turnkeep.core.records import ChatRow
from turnkeep.store.tables import list_rows, shares
from turnkeep.store.transaction import Tx

_UNMARKED = {"pinned": False, "archived": False, "removed": False, "read_count": 0}
_CHANGES: dict[MarkKind | None, dict[str, Any]] = {
    None: {},
    "pin": {"pinned": True, "removed": False},
    "unpin": {"pinned": False},
    "archive": {"archived": True},
    "unarchive": {"archived": False},
    "read": {"removed": False},
    "remove": {"removed": True},
}
_HAS_SHARE = exists().where(shares.c.chat_id == list_rows.c.chat_id, shares.c.grantee_id == list_rows.c.list_id)
_RELIST = (
    update(list_rows)
    .where(list_rows.c.list_id == bindparam("list"), list_rows.c.chat_id == bindparam("chat"))
    .values(listed=list_rows.c.pinned | list_rows.c.archived | _HAS_SHARE)
)


def put(tx: Tx, list_id: str, chat: ChatRow, kind: MarkKind | None) -> None:
    """Bring a list's row for a saved chat up to date with its share, and mark it."""
    changes = _CHANGES[kind] | {"listed": True, "pending": chat.version}
    if kind == "read":
        changes["read_count"] = chat.activity_count
    tx.put(list_rows, [{"list_id": list_id, "chat_id": chat.id} | _UNMARKED | changes], replace=tuple(changes))
    if list_id != chat.owner_id:
        tx.defer(_RELIST, list=list_id, chat=chat.id)
