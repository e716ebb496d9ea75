"""Which fields of a chat's Temporal payloads are facts. A field that is not listed here is redacted."""

from collections.abc import Collection
from typing import Any

REDACTED = "[redacted]"

_ACTOR = frozenset({"actor", "tenant", "name", "via", "member_id"})
_ANY_COMMAND = frozenset({"kind", "id", "chat", "traceparent"})
_BY_KIND = {
    "turn": _ACTOR
    | {"notify", "opens", "agent", "turn_id", "after", "if_busy", "trigger", "fork", "reads_answer", "files"},
    "retry": _ACTOR | {"notify", "turn", "turn_id", "if_busy"},
    "regenerate": _ACTOR | {"notify", "turn", "turn_id", "if_busy"},
    "edit": _ACTOR | {"notify", "files", "turn", "turn_id", "if_busy"},
    "switch": _ACTOR | {"turn"},
    "stop": _ACTOR | {"turn"},
    "share": _ACTOR,
    "unshare": _ACTOR,
    "rename": _ACTOR,
    "mark": frozenset(),  # marks are each person's own, and who sets one has the chat on their list
    "rate": frozenset(),  # operators are not told who rated what, or how
    "remove_pin": _ACTOR | {"pin"},
    "decide": _ACTOR | {"request", "approve", "tokens", "cost", "expects"},
    "event": _ACTOR | {"name"},
}
_SNAPSHOT = {"version", "tenant", "agent", "state", "turns", "latest_turn", "queued", "waits", "retention_seconds"}
_WORK = {"wait_until", "work", "turn", "round", "current_agent", "story", "since", "failed_turn", "error_code"}
_ADMITTED = {"chat", "searchable", "outcomes", "id", "status", "code", "retry_after"}
_WORKFLOW = frozenset(_SNAPSHOT | _WORK | _ADMITTED)


def is_command(value: Any) -> bool:
    return isinstance(value, dict) and "actor" in value


def facts_of(value: Any) -> Any:
    """A payload's JSON with all but its facts redacted."""
    if is_command(value):
        return _only(value, _ANY_COMMAND | _BY_KIND.get(str(value.get("kind")), frozenset()))
    return _only(value, _WORKFLOW)


def _only(value: Any, facts: Collection[str], *, is_fact: bool = False) -> Any:
    if isinstance(value, dict):
        return {name: _only(item, facts, is_fact=True) if name in facts else REDACTED for name, item in value.items()}
    if isinstance(value, list):
        return [_only(item, facts, is_fact=is_fact) for item in value]
    return value if is_fact or value is None else REDACTED
