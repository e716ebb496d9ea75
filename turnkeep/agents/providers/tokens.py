"""Joins the tokens that follow each other in a stream of either OpenAI API, so that an SDK reads them as one event.

Only events that differ in nothing but their text are joined. Every other byte stays as it came.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

_TEXT_FIELDS = ("content", "reasoning", "reasoning_content")
_TEXT_TYPES = ("response.output_text.delta", "response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_DIFFERS_BY_EVENT = {"created": None, "obfuscation": None, "sequence_number": None}
_EVENT = re.compile(rb"((?:event:[^\n]*\n)?)data:([^\n]*)")
_BLANK_END = re.compile(r"(?<!\w)\s\Z")
"""An SDK may drop a blank piece, as after `</think>`, which it would keep if words were joined on."""
_TAG_STARTS = ("<", "[", "◁")
"""Pydantic AI 2.75 sees a thinking tag only if it is a whole piece."""


@dataclass(slots=True)
class _Text:
    """An event that has text and nothing else."""

    name_line: bytes
    event: dict[str, Any]
    """Without the text, which belongs in `field` of its part `holder`."""
    holder: dict[str, Any]
    field: str
    text: str

    def may_precede(self, following: "_Text") -> bool:
        if self.text.startswith(_TAG_STARTS) or following.text.startswith(_TAG_STARTS):
            return False
        is_alike = self.event | _DIFFERS_BY_EVENT == following.event | _DIFFERS_BY_EVENT
        return is_alike and self.field == following.field and not _BLANK_END.search(self.text[-2:])

    def encoded(self) -> bytes:
        self.holder[self.field] = self.text
        return b"%sdata: %s\n\n" % (self.name_line, msgspec.json.encode(self.event))


def _place_of_text(event: Any) -> tuple[dict[str, Any], str] | None:
    if event.get("usage") or event.get("error") or event.get("logprobs"):
        return None
    if event.get("type") in _TEXT_TYPES:
        return event, "delta"
    [choice] = event["choices"]
    [field] = (name for name, value in choice["delta"].items() if value and name != "role")
    has_more = any(value for name, value in choice.items() if name != "delta")
    return (choice["delta"], field) if field in _TEXT_FIELDS and not has_more else None


def _text_in(lines: bytes) -> _Text | None:
    try:
        if (found := _EVENT.fullmatch(lines)) and (place := _place_of_text(event := msgspec.json.decode(found[2]))):
            holder, field = place
            if isinstance(text := holder.pop(field), str) and text:
                return _Text(found[1], event, holder, field, text)
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):  # it has some other shape
        pass
    return None


class Tokens:
    """What has come of a stream, and has yet to be passed on."""

    def __init__(self) -> None:
        self._events: list[_Text | bytes] = []
        self._is_between_events = True
        self.size = 0
        self.has_text = self.has_other_events = False

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        for event in self._split(chunk):
            if isinstance(event, bytes):
                self.has_other_events = True
            else:
                self.has_text = True
                if self._events and isinstance(last := self._events[-1], _Text) and last.may_precede(event):
                    event.text = last.text + event.text
                    self._events.pop()
            self._events.append(event)

    def _split(self, chunk: bytes) -> Iterator[_Text | bytes]:
        """An event that lies across chunks stays as bytes."""
        end = b"\r\n\r\n" if b"\r" in chunk else b"\n\n"
        *whole, rest = chunk.split(end)
        for lines in whole:
            yield (self._is_between_events and _text_in(lines)) or lines + end
            self._is_between_events = True
        if rest:
            yield rest
            self._is_between_events = False

    def take(self) -> bytes:
        events, self._events, self.size = self._events, [], 0
        self.has_text = self.has_other_events = False
        return b"".join(each if isinstance(each, bytes) else each.encoded() for each in events)
