"""A person's own marks on a chat. They outlast a share, except that a new one undoes `remove`.

A team's chat joins a member's own list only while they have it pinned or archived. Otherwise the team's list gives
its place, so that a turn costs the same however many members have read it.
"""

from typing import Any

from sqlalchemy import bindparam, exists, or_, select, update

from turnkeep.core.commands import MarkKind
from turnkeep.core.records import ChatRow
from turnkeep.core.views import Marks
from turnkeep.store.tables import list_rows, memberships, shares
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
    "restore": {"removed": False},
}
_HAS_SHARE = exists().where(shares.c.chat_id == list_rows.c.chat_id, shares.c.grantee_id == list_rows.c.list_id)
_RELIST = (
    update(list_rows)
    .where(list_rows.c.list_id == bindparam("list"), list_rows.c.chat_id == bindparam("chat"))
    .values(listed=list_rows.c.pinned | list_rows.c.archived | _HAS_SHARE)
)
_OF = select(list_rows).where(list_rows.c.list_id == bindparam("list"), list_rows.c.chat_id == bindparam("chat"))
_TEAM = select(memberships.c.person_id).where(memberships.c.team_id == bindparam("grantee"))
_RESTORE = (
    update(list_rows)
    .where(list_rows.c.chat_id == bindparam("chat"), list_rows.c.removed, list_rows.c.list_id != bindparam("owner"))
    .where(or_(list_rows.c.list_id == bindparam("grantee"), list_rows.c.list_id.in_(_TEAM)))
    .values(removed=False, pending=bindparam("version"))
)


def of(tx: Tx, person_id: str, chat: ChatRow) -> Marks:
    row = tx.one(_OF, list=person_id, chat=chat.id)
    marks: dict[str, Any] = row._asdict() if row else _UNMARKED
    unread = chat.activity_count > marks["read_count"]
    return Marks(unread=unread, pinned=marks["pinned"], archived=marks["archived"], removed=marks["removed"])


def restore_for(tx: Tx, grantee_id: str, chat: ChatRow) -> None:
    """Bring a saved chat back to a person, or to each member of a team, who had removed it."""
    tx.defer(_RESTORE, chat=chat.id, owner=chat.owner_id, grantee=grantee_id, version=chat.version)


def put(tx: Tx, list_id: str, chat: ChatRow, kind: MarkKind | None) -> None:
    """Bring a list's row for a saved chat up to date with its share, and mark it."""
    changes = _CHANGES[kind] | {"listed": True, "pending": chat.version}
    if list_id != chat.owner_id:
        changes |= {"activity_at": chat.activity_at, "agent": chat.agent.casefold()}
    if kind == "read":
        changes["read_count"] = chat.activity_count
    tx.put(list_rows, [{"list_id": list_id, "chat_id": chat.id} | _UNMARKED | changes], replace=tuple(changes))
    if list_id != chat.owner_id:
        tx.defer(_RELIST, list=list_id, chat=chat.id)
