"""The events of an answer as it is written."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from turnkeep.core.endings import ErrorCode, Finish

TurnState = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
ENDED = ("done", "failed", "cancelled")
EventType = Literal[
    "text",
    "reasoning",
    "rewind",
    "rewind_reasoning",
    "tool_call",
    "tool_result",
    "waiting",
    "resumed",
    "retrying",
    "end",
]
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
    seconds: float = 0
    """For `retrying`: the pause before the model's provider is tried again."""
    state: TurnState | None = None
    """For `end`: how the turn ended."""
    finish: Finish | None = None
    """For `end`, if the turn is done."""
    error_code: ErrorCode | None = None
    """For `end`, if the turn failed."""
    offset: int = 0
    """Pass it to `stream(offset=...)` to go on after this event."""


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


def correction(shown: str, wanted: str, channel: Channel = "text") -> list[Event]:
    """The events that take a reader from one text to another."""
    if wanted.startswith(shown):
        kept = len(shown)
    else:
        kept = next((at for at, (a, b) in enumerate(zip(shown, wanted, strict=False)) if a != b), len(wanted))
    rewind = [Event(_REWINDS[channel], drop=len(shown) - kept)] if kept < len(shown) else []
    return rewind + ([Event(channel, wanted[kept:])] if kept < len(wanted) else [])
