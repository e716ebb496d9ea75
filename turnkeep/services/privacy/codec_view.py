"""What one caller may see of a chat's Temporal payloads: never more than the chat itself would show them now."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import msgspec

from turnkeep.core import access, redaction
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor, AnyCommand, Decide, Edit, Rename, SendEvent, SendTurn, Share, Unshare
from turnkeep.core.views import AuditRecord, microseconds
from turnkeep.services.access import audit
from turnkeep.services.access.context import content_of, load_access
from turnkeep.services.chats import commands
from turnkeep.services.turns import lookup
from turnkeep.store import content, tables
from turnkeep.store.transaction import Tx

REASON_LASTS = timedelta(minutes=15)
RECORD_COVERS = timedelta(minutes=1)
"""Temporal UI decodes a page one payload at a time. A record for each would bury the owner's other notices."""

_WHAT = "history"
_IS_OF_HISTORY = tables.audit.c.details.contains(f'"what":"{_WHAT}"')


def require_access(tx: Tx, actor: Actor) -> None:
    load_access(tx, actor).require(access.USE_CODEC)


def is_in_reach(tx: Tx, actor: Actor, chat_id: str) -> bool:
    return _is_in_reach(tx, load_access(tx, actor, chat_id))


def _is_in_reach(tx: Tx, context: AccessContext) -> bool:
    """A chat whose first turn was refused counts, so that its sender can learn why."""
    if context.found is None or not context.takes_commands:
        return False
    key_id: str | None = context.found.id
    while key_id:  # from the database: a cached key outlives its erasure
        if (record := tx.key_record(key_id)) is None or record.wrapped is None:
            return False
        key_id = record.parent_id
    return True


def view(tx: Tx, actor: Actor, chat_id: str, payloads: Sequence[bytes]) -> list[Any] | None:
    """Each opened payload as this caller may see it, or None if the chat is out of their reach."""
    context = load_access(tx, actor, chat_id)
    if not _is_in_reach(tx, context):
        return None
    viewer = _Viewer(tx, context, chat_id)
    shown = [viewer.see(payload) for payload in payloads]
    viewer.record()
    return shown


class _Viewer:
    def __init__(self, tx: Tx, context: AccessContext, chat_id: str) -> None:
        self._tx, self._context, self._chat_id = tx, context, chat_id
        # A read of the history does not count as giving a reason, or one reason would last for ever.
        given = self._own_record(audit.PRIVATE_VIEW, REASON_LASTS, ~_IS_OF_HISTORY)
        self._reason = given.reason if given and access.needs_reason(context.relation) else None
        self._may_read = context.is_live and context.refusal(access.READ, self._reason) is None
        self._saw_content = False

    def see(self, payload: bytes) -> Any:
        try:
            value = msgspec.json.decode(payload)
        except ValueError:
            return redaction.REDACTED
        shown = redaction.facts_of(value)
        if redaction.is_command(value):
            shown.update({field: value[field] for field in self._opened_fields(payload) if field in value})
        elif isinstance(value, dict):
            for outcome, its_facts in zip(value.get("outcomes", [value]), shown.get("outcomes", [shown]), strict=True):
                if "message" in outcome and "status" in outcome and self._is_own_outcome(outcome["id"]):
                    its_facts["message"] = outcome["message"]
        return shown

    def _is_own_outcome(self, command_id: str) -> bool:
        """A refusal's sentence can name a person. With no ID it is a fixed one, about a malformed message."""
        return not command_id or bool(commands.outcome_of(self._tx, self._context.actor, self._chat_id, command_id))

    def _opened_fields(self, payload: bytes) -> Sequence[str]:
        try:
            command: AnyCommand = msgspec.json.decode(payload, type=AnyCommand)
        except ValueError:
            return ()
        if isinstance(command, Share | Unshare):
            return () if self._context.refusal(access.UNSHARE) else ("person", "team", "link")
        fields = self._content_fields(command, payload) if self._may_read else ()
        self._saw_content |= bool(fields)
        return fields

    def _content_fields(self, command: AnyCommand, payload: bytes) -> Sequence[str]:
        """What was refused, or is not admitted yet, never became part of the chat."""
        outcome = commands.recorded(self._tx, command, payload)
        if outcome is None or outcome.status != "applied":
            return ()
        match command:
            case SendTurn() | Edit() if self._is_kept(outcome.turn):
                return "text", "data_subject"
            case Decide() if command.text and self._is_kept(outcome.turn) and not self._context.refusal(access.DECIDE):
                return ("text",)
            case SendEvent() if (
                command.payload and self._is_kept(outcome.turn) and not self._context.refusal(access.GRANT)
            ):
                return ("payload",)
            case Rename() if self._is_title(command.title):
                return ("title",)
        return ()

    def _is_kept(self, turn_id: str | None) -> bool:
        return lookup.find(content_of(self._tx, self._context), turn_id or "") is not None

    def _is_title(self, title: str) -> bool:
        """Only the present title is shown, since nothing says how old an earlier one is."""
        chat, retention = self._context.chat, self._context.retention
        return content.text_or_none(self._tx.key(chat.id), tables.chats.c.title, retention.title(chat)) == title

    def record(self) -> None:
        if self._saw_content:
            event = audit.PRIVATE_VIEW if access.needs_reason(self._context.relation) else audit.VIEW
            covering = self._own_record(event, RECORD_COVERS, _IS_OF_HISTORY)
            if covering is None or covering.reason != self._reason:
                audit.record_read(self._tx, self._context, _WHAT, self._reason)

    def _own_record(self, event: str, within: timedelta, condition: Any) -> AuditRecord | None:
        log = tables.audit.c
        wanted = [log.chat_id == self._chat_id, log.event == event, log.actor_id == self._context.caller.id, condition]
        recent = log.at > self._tx.now - microseconds(within)
        return next(iter(audit.newest(self._tx, self._context, [*wanted, recent], 1, None).rows), None)
