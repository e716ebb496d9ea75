"""An ended turn's stream, folded into a map from which its answer and reasoning give the same events again.

The map has one entry for each event, in order:

- A positive number is a `text` event: that many code points of the answer, from where the reader's text has got to.
- A negative number is the same for a `reasoning` event.
- A string is a `text` event that the answer lacks, because it was taken back or the turn failed.
- Any other event is there whole, less its offset and a tool's arguments or result. Those are listed apart.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from turnkeep.core.stream import Event, with_tool_text

_Entry = int | str | Event
_map, _tools = msgspec.msgpack.Decoder(list[_Entry]), msgspec.json.Decoder(dict[int, str])


class Folded(NamedTuple):
    map: bytes
    tools: bytes | None
    """Tools' arguments and results by offset, which go with the tool log."""


class _Held:
    """How many code points of text and of reasoning a reader holds."""

    def __init__(self) -> None:
        self.text = self.reasoning = 0

    def take(self, event: Event) -> None:
        if event.type in ("text", "rewind"):
            self.text += len(event.text) - event.drop
        elif event.type in ("reasoning", "rewind_reasoning"):
            self.reasoning += len(event.text) - event.drop


def fold(events: Sequence[Event], answer: str, reasoning: str) -> Folded:
    """`events` are all of the turn's, from offset 1."""
    entries: list[_Entry] = []
    tools, held = {}, _Held()
    for event in events:
        if event.type == "text":
            entries.append(len(event.text) if event.text and answer.startswith(event.text, held.text) else event.text)
        elif event.type == "reasoning" and event.text and reasoning.startswith(event.text, held.reasoning):
            entries.append(-len(event.text))
        else:
            entries.append(replace(event, arguments="", result="", offset=0))
            if text := event.arguments or event.result:
                tools[event.offset] = text
        held.take(event)
    return Folded(msgspec.msgpack.encode(entries), msgspec.json.encode(tools) if tools else None)


def unfold(folded: Folded, answer: str, reasoning: str) -> list[Event]:
    events, held, tools = [], _Held(), _tools.decode(folded.tools or b"{}")
    for offset, entry in enumerate(_map.decode(folded.map), 1):
        if isinstance(entry, Event):
            event = with_tool_text(entry, tools.get(offset, ""))
        elif isinstance(entry, str):
            event = Event("text", entry)
        elif entry > 0:
            event = Event("text", answer[held.text : held.text + entry])
        else:
            event = Event("reasoning", reasoning[held.reasoning : held.reasoning - entry])
        event.offset = offset
        held.take(event)
        events.append(event)
    return events
