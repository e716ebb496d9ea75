"""Reasoning that a server sends inside the answer's text, as `<think>...</think>` ahead of it."""

import re
from collections.abc import Callable

_TAGS = ("<think>", "<thinking>")
# A chat template may write the opening tag itself, so that the model sends only the closing one.
_UNOPENED = re.compile(r"(?s)((?:(?!<think>|```).)*?)\n</think>\s*")


class InlineReasoning:
    """Sorts a reply's pieces into reasoning and text. A tag further on in the text is the text's own."""

    def __init__(self, say: Callable[[str], None], think: Callable[[str], None]) -> None:
        self._say, self._think = say, think
        self._pending, self._closing_tag = "", ""
        self._state = "start"

    def add(self, piece: str) -> None:
        if self._state == "text":
            return self._say(piece)
        self._pending += piece
        if self._state == "start":
            self._look_for_opening()
        if self._state == "reasoning":
            self._look_for_closing()
        if self._state == "after" and (text := self._pending.lstrip()):
            self._begin_text(text)
        return None

    def close(self) -> None:
        if self._state in ("start", "reasoning"):
            (self._say if self._state == "start" else self._think)(self._pending)

    def _begin_text(self, text: str) -> None:
        self._state, self._pending = "text", ""
        self._say(text)

    def _look_for_opening(self) -> None:
        start = self._pending.lstrip()
        if tag := next((tag for tag in _TAGS if start.startswith(tag)), None):
            self._state, self._pending, self._closing_tag = "reasoning", start[len(tag) :], f"</{tag[1:]}"
        elif not any(tag.startswith(start) for tag in _TAGS) or len(self._pending) > 100:
            self._begin_text(self._pending)

    def _look_for_closing(self) -> None:
        thought, tag, rest = self._pending.partition(self._closing_tag)
        if tag:
            self._state, self._pending = "after", rest
        else:  # the tag may have begun
            thought, self._pending = thought[: -len(self._closing_tag)], thought[-len(self._closing_tag) :]
        self._think(thought)


def split_reasoning(reply: str) -> tuple[str, str]:
    """A whole reply's reasoning and its text."""
    if "\n</think>" in reply and (unopened := _UNOPENED.match(reply)):
        return unopened[1], reply[unopened.end() :]
    text: list[str] = []
    reasoning: list[str] = []
    splitter = InlineReasoning(text.append, reasoning.append)
    splitter.add(reply)
    splitter.close()
    return "".join(reasoning), "".join(text)
