"""The agents that workers offer, and which of them can chat."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from turnkeep.core.access import OPERATOR_ID, Caller
from turnkeep.core.refusals import Forbidden, Invalid, NotFound, Refused

WORKER_SILENCE = 45 * 10**6
"""A worker that has not announced itself for so many microseconds is dead."""

AgentKind = Literal["pydantic_ai", "openai_agents", "remote", "harness"]
TEAM_PREFIX = "team:"


class Entry(Struct, frozen=True, kw_only=True):
    name: str
    kind: AgentKind
    description: str = ""
    conversation_input: Literal["text", "object"] | None = "text"
    """What a chat hands the agent: the text, or `{"message": text}`. None if it cannot chat."""
    why_not: str | None = None
    input_schema: dict[str, Any] | None = None
    flow: bool = False
    router: bool = False
    continue_from: tuple[str, ...] = ()
    takes_files: bool = True
    allow: tuple[str, ...] | None = None
    """The roles, and the teams as `team:NAME`, that may send it messages. None is all but guests."""
    show_tools: tuple[str, ...] = ()
    """The tools whose arguments and results a guest sees."""
    show_state: bool = False
    """Whether a guest may read the state that it keeps."""

    def allows(self, caller: Caller) -> bool:
        if self.allow is None or caller.id == OPERATOR_ID:
            return not caller.is_guest
        return caller.role in self.allow or any(TEAM_PREFIX + team in self.allow for team in caller.teams)


class Catalog:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self._by_name = {entry.name.casefold(): entry for entry in entries}
        self.names_teams = any(each.startswith(TEAM_PREFIX) for entry in entries for each in entry.allow or ())

    def find(self, name: str) -> Entry | None:
        return self._by_name.get(name.casefold())

    def offered_to(self, caller: Caller) -> list[Entry]:
        allowed = [entry for entry in self.entries if entry.allows(caller)]
        return [replace(each, allow=("guest",), continue_from=()) for each in allowed] if caller.is_guest else allowed

    def refusal(self, name: str, caller: Caller) -> Refused | None:
        """To a guest, an agent that does not allow them does not exist."""
        entry = self.find(name)
        if entry is None or (caller.is_guest and not entry.allows(caller)):
            return self.unknown(name, caller)
        if not entry.allows(caller):
            return Forbidden(f"{entry.name} is not open to your role or your teams. Choose another agent.")
        return None

    def unknown(self, name: str, caller: Caller | None = None) -> NotFound:
        known = ", ".join(entry.name for entry in (self.offered_to(caller) if caller else self.entries))
        # The name may be that of a shared chat's agent, which a guest is not to learn.
        which = "such agent" if caller and caller.is_guest else f"agent named {name!r}"
        advice = f"Choose one of: {known}" if known else "No worker offers you one"
        return NotFound(f"There is no {which}. {advice}.")


def _errors(schema: Mapping[str, Any], value: Any) -> list[Any]:
    # Imported late: most deployments have no schema, and every client imports this module.
    from jsonschema.validators import Draft202012Validator, validator_for
    from referencing import Registry

    # An empty registry keeps the validator from fetching a remote $ref.
    return list(validator_for(schema, Draft202012Validator)(schema, registry=Registry()).iter_errors(value))


def why_unfit(schema: Mapping[str, Any] | None, *, flow: bool) -> str | None:
    """Why an agent with this input cannot chat, or None if it can."""
    if flow:
        return "it is a flow, which runs only as a one-off job"
    if schema is None:
        return None
    declared = schema.get("properties", {}).get("message")
    errors = _errors(schema, {"message": "text"})
    takes_any_type = not any(error.path for error in _errors(schema, {"message": 0}))
    if (
        declared is None
        or takes_any_type
        or any(error.path and error.validator in ("type", "anyOf") for error in errors)
    ):
        return 'its input schema has no string property "message"'
    # Rules about the text itself, such as its length, are checked against each message.
    if unmet := [error for error in errors if not error.path]:
        return f"its input schema needs more than a message: {unmet[0].message}"
    return None


def input_for(entry: Entry, message: str) -> Any:
    """What the agent receives. An agent whose schema is unfit for chat takes its job's message as JSON."""
    if entry.input_schema is None:
        return message
    value: Any = {"message": message}
    if entry.conversation_input is None:
        try:
            value = json.loads(message)
        except (ValueError, RecursionError):
            raise Invalid(f"{entry.name} takes JSON that fits its input schema. Send a JSON value.") from None
    if errors := _errors(entry.input_schema, value):
        # The validator's own message would quote the content.
        rule = "/".join(map(str, errors[0].schema_path))
        raise Invalid(f"The message breaks the rule {rule} of {entry.name}'s input schema. Change it to fit.")
    return value
