"""The events of an answer as it is written."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from turnkeep.core.endings import ErrorCode, Finish
from turnkeep.core.parts import FilePart, Part, ReasoningPart, SourcePart, ToolCallPart, ToolResultPart

TurnState = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
ENDED = ("done", "failed", "cancelled")
EventType = Literal[
    "text",
    "reasoning",
    "rewind",
    "rewind_reasoning",
    "tool_call",
    "tool_result",
    "source",
    "file",
    "waiting",
    "resumed",
    "retrying",
    "delayed",
    "end",
]
DelayCause = Literal["capacity", "agent"]
"""What a running turn lacks: a worker with room for it, or one that has its agent."""
Channel = Literal["text", "reasoning"]
_REWINDS: dict[Channel, EventType] = {"text": "rewind", "reasoning": "rewind_reasoning"}


class Event(Struct, omit_defaults=True):
    type: EventType
    text: str = ""
    """For `text` and `reasoning`: the next piece."""
    drop: int = 0
    """For `rewind` and `rewind_reasoning`: how many code points to take off the end of the text or reasoning."""
    tool: str = ""
    """For `tool_call` and `tool_result`: the tool's name."""
    call_id: str = ""
    """For both: the same for a call and its result. A call that runs again after a crash or a wait is told again."""
    arguments: str = ""
    """For `tool_call`."""
    result: str = ""
    """For `tool_result`."""
    failed: bool = False
    """For `tool_result`. For a rewind: a guardrail or a validator may have rejected what it takes back."""
    nested: bool = False
    """For both: an agent inside a tool made the call, so it is no part of the answer."""
    part: SourcePart | FilePart | None = None
    """For `source` and `file`."""
    seconds: float = 0
    """For `retrying`: the pause before the model's provider is tried again."""
    cause: DelayCause | None = None
    """For `delayed`: what the turn waits for."""
    state: TurnState | None = None
    """For `end`: how the turn ended."""
    finish: Finish | None = None
    """For `end`, if the turn is done."""
    error_code: ErrorCode | None = None
    """For `end`, if the turn failed."""
    offset: int = 0
    """Pass it to `stream(offset=...)` to go on after this event."""


def with_tool_text(event: Event, text: str) -> Event:
    """A call with its arguments or a result with its text, which are stored apart from the rest."""
    return replace(event, arguments=text) if event.type == "tool_call" else replace(event, result=text)


def text_of(events: Iterable[Event], channel: Channel = "text") -> str:
    """The answer that a reader holds after these events."""
    pieces: list[str] = []
    for event in events:
        if event.type == channel:
            pieces.append(event.text)
        elif event.type == _REWINDS[channel]:
            text = "".join(pieces)
            pieces = [text[: len(text) - event.drop]]
    return "".join(pieces)


def reasoning_of(events: Iterable[Event]) -> str:
    return text_of(events, "reasoning")


def without_rejected(events: Sequence[Event]) -> list[Event]:
    """Blank out what a later one of these events takes back as rejected. Lengths stay, so offsets still add up."""
    shown = list(events)
    for channel, rewind in _REWINDS.items():
        dropped: list[list[Any]] = []  # for each rewind that is not used up: how much is left, and if it is secret
        for at in reversed(range(len(shown))) if any(each.type == rewind and each.failed for each in shown) else ():
            if (event := shown[at]).type == rewind:
                dropped.append([event.drop, event.failed])
            elif event.type == channel and dropped:
                text, tail = event.text, ""
                while text and dropped:
                    count = min(len(text), dropped[-1][0])
                    text, gone = text[: len(text) - count], text[len(text) - count :]
                    tail = (" " * count if dropped[-1][1] else gone) + tail
                    dropped[-1][0] -= count
                    if not dropped[-1][0]:
                        dropped.pop()
                shown[at] = replace(event, text=text + tail)
    return shown


def finished_calls(events: Sequence[Event]) -> list[Event]:
    """Each call that has a result, once and with that result, as a stream of their own."""
    calls = {event.call_id: event for event in events if event.type == "tool_call" and event.call_id}
    results = {event.call_id: event for event in events if event.type == "tool_result" and event.call_id in calls}
    told = (event for call_id, result in results.items() for event in (calls[call_id], result))
    return [replace(event, offset=offset) for offset, event in enumerate(told, 1)]


def retold(parts: Sequence[Part], answer: str | None) -> list[Event]:
    """A stream for an answer that was copied or imported, and so has none."""
    events = []
    for part in parts:
        match part:
            case ReasoningPart(text) if text:
                events.append(Event("reasoning", text))
            case ToolCallPart(call_id, name, arguments):
                events.append(Event("tool_call", tool=name, call_id=call_id, arguments=arguments))
            case ToolResultPart(call_id, name, result, failed):
                events.append(Event("tool_result", tool=name, call_id=call_id, result=result, failed=failed))
            case SourcePart() | FilePart():
                events.append(Event("source" if isinstance(part, SourcePart) else "file", part=part))
    events += [Event("text", answer)] if answer else []
    return [replace(event, offset=offset) for offset, event in enumerate(events, 1)]


def correction(shown: str, wanted: str, channel: Channel = "text") -> list[Event]:
    """The events that take a reader from one text to another."""
    if wanted.startswith(shown):
        kept = len(shown)
    else:
        kept = next((at for at, (a, b) in enumerate(zip(shown, wanted, strict=False)) if a != b), len(wanted))
    rewind = [Event(_REWINDS[channel], drop=len(shown) - kept)] if kept < len(shown) else []
    return rewind + ([Event(channel, wanted[kept:])] if kept < len(wanted) else [])
