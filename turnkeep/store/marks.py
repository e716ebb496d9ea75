"""A person's own marks on a chat. Marking a team's chat gives the person a row of their own, which wins."""

from typing import Any

from turnkeep.core import access, admission
from turnkeep.core.commands import Mark, MarkKind
from turnkeep.core.refusals import refuse
from turnkeep.store import lifecycle
from turnkeep.store.records import ChatRow
from turnkeep.store.standing import Standing
from turnkeep.store.tables import list_rows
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


def apply(tx: Tx, list_id: str, chat: ChatRow, kind: MarkKind | None) -> None:
    """Put a saved chat on a list, and mark it there."""
    changes = _CHANGES[kind] | {"listed": True, "pending": chat.version}
    if kind == "read":
        changes["read_count"] = chat.activity_count
    tx.put(list_rows, [{"list_id": list_id, "chat_id": chat.id} | _UNMARKED | changes], replace=tuple(changes))


def mark(tx: Tx, by: Standing, command: Mark) -> None:
    refuse(admission.not_a_turn() if by.chat.trigger else None, by.refusal(access.MARK))
    lifecycle.save(tx, by.chat, publish=False)
    apply(tx, by.caller.id, by.chat, command.mark)
