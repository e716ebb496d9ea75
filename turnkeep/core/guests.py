"""What a guest may put into a command, and what is left out of all that they read. `access` says what they may do."""

from typing import TypeVar

from msgspec.structs import replace

from turnkeep.core.access import Caller
from turnkeep.core.commands import AddsTurn, SendTurn, SomeCommand
from turnkeep.core.parts import Part, ToolCallPart, ToolResultPart
from turnkeep.core.privacy import same_subject
from turnkeep.core.records import ChatRow, TurnRow
from turnkeep.core.refusals import Forbidden
from turnkeep.core.stream import Event
from turnkeep.core.usage import Usage
from turnkeep.core.views import ChatFacts, TurnFacts

SOMEONE_ELSE = "someone else"
"""Stands for the name of anyone but the guest."""

ANOTHER_AGENT = "another agent"
"""Stands for the name of an agent that does not allow the guest."""

_NO_USAGE = Usage(cost=None)
_Command = TypeVar("_Command", bound=AddsTurn)


def vetted(caller: Caller, command: SomeCommand) -> SomeCommand:
    """It runs before a command is sealed, since even a refusal would be told to the workflow that `notify` names."""
    return _of_guest(caller, command) if caller.is_guest and isinstance(command, AddsTurn) else command


def _of_guest(guest: Caller, command: _Command) -> _Command:
    if command.notify:
        raise Forbidden("A guest cannot have a workflow notified. Leave out `notify`.")
    if not isinstance(command, SendTurn):
        return command
    if command.trigger:
        raise Forbidden("A guest cannot start a one-off job. Leave out `trigger`.")
    if command.data_subject and not same_subject(command.data_subject, guest.name):
        raise Forbidden("A guest is the data subject of their own chats. Leave out `data_subject`.")
    return replace(command, data_subject=guest.name if command.opens and not command.fork else None)


def sees_tool(caller: Caller, shown_tools: str | None, tool: str) -> bool:
    """Whether they see its arguments, its result and its files. `shown_tools` is a turn's."""
    return not caller.is_guest or (bool(shown_tools) and tool in str(shown_tools).split("\n"))


def parts_for(caller: Caller, turn: TurnRow, parts: list[Part]) -> list[Part]:
    def shown(part: Part) -> Part:
        if isinstance(part, ToolCallPart | ToolResultPart) and not sees_tool(caller, turn.shown_tools, part.name):
            return replace(part, arguments="") if isinstance(part, ToolCallPart) else replace(part, result="", files=())
        return part

    return [shown(part) for part in parts]


def events_for(caller: Caller, turn: TurnRow, events: list[Event]) -> list[Event]:
    return [
        event if sees_tool(caller, turn.shown_tools, event.tool) else replace(event, arguments="", result="")
        for event in events
    ]


def turn_for(caller: Caller, turn: TurnRow, facts: TurnFacts) -> TurnFacts:
    if not caller.is_guest:
        return facts
    return replace(facts, usage=_NO_USAGE, sender=facts.sender if turn.sender_id == caller.id else SOMEONE_ELSE)


def chat_for(caller: Caller, chat: ChatRow, facts: ChatFacts) -> ChatFacts:
    if not caller.is_guest:
        return facts
    own = replace(facts, usage=_NO_USAGE)
    return own if chat.owner_id == caller.id else replace(own, owner=SOMEONE_ELSE, forked_from=None)


def subject_for(caller: Caller, name: str | None) -> str | None:
    return name if not caller.is_guest or same_subject(name, caller.name) else None
