"""An answer and its reasoning while they are written, kept in step with what readers were shown."""

from collections.abc import Callable
from typing import NamedTuple

from turnkeep.agents.failures import TurnFailed
from turnkeep.core.limits import ANSWER_BYTES
from turnkeep.core.parts import StoredPart
from turnkeep.core.stored_parts import plain_parts
from turnkeep.core.stream import Channel, Event, correction
from turnkeep.core.text import CUT_MARK, byte_size, clean, cut

_RUNAWAY_BYTES = 4 * ANSWER_BYTES


class _Text:
    """One growing text, cut at the answer limit."""

    def __init__(self, channel: Channel, emit: Callable[[Event], None], shown: str) -> None:
        self._channel, self._emit = channel, emit
        self._pieces: list[str] = []
        self._size, self._half_pair = 0, ""
        self._shown: str | None = shown or None
        """What readers hold, while that differs from the text."""

    @property
    def text(self) -> str:
        self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    def add(self, piece: str, *, held: bool) -> None:
        piece, self._half_pair = self._half_pair + piece, ""
        if "\ud800" <= piece[-1:] <= "\udbff":  # its other half may open the next piece
            piece, self._half_pair = piece[:-1], piece[-1]
        piece = clean(piece)
        was_full, self._size = self._size > ANSWER_BYTES, self._size + byte_size(piece)
        if self._size > _RUNAWAY_BYTES:
            raise TurnFailed("agent_error", "The agent wrote more than 16 MiB without finishing.")
        if was_full or not piece:
            return
        if held or self._size > ANSWER_BYTES:
            self._fall_behind()
        self._pieces.append(piece)
        if self._size > ANSWER_BYTES:
            self._pieces = [cut(self.text, ANSWER_BYTES)]
        if self._shown is None:
            self._emit(Event(self._channel, piece))
        elif not held:
            self.catch_up()

    def replace(self, text: str) -> None:
        self._fall_behind()
        text = cut(clean(text), ANSWER_BYTES)
        self._pieces, self._half_pair = [text], ""
        self._size = byte_size(text)
        if self._size > ANSWER_BYTES - 4 and text.endswith(CUT_MARK):
            self._size = ANSWER_BYTES + 1

    def _fall_behind(self) -> None:
        if self._shown is None:
            self._shown = self.text

    def catch_up(self) -> None:
        if self._shown is not None:
            for event in correction(self._shown, self.text, self._channel):
                self._emit(event)
            self._shown = None

    def close(self) -> None:
        if self._half_pair:
            self._half_pair = ""
            self.add("\ufffd", held=True)
        self.catch_up()

    def drop_unshown(self) -> None:
        if self._shown is not None:
            self.replace(self._shown)


class Draft(NamedTuple):
    """The answer as it stood at some moment."""

    text: str = ""
    reasoning: str = ""

    def as_parts(self) -> list[StoredPart]:
        return plain_parts(self.text, self.reasoning)

    def followed_by(self, reply: str) -> "Draft":
        return Draft(self.text + separator_after(self.text) + reply, self.reasoning)


def separator_after(text: str) -> str:
    return "\n\n" if text.strip() else ""


class Answer:
    def __init__(self, emit: Callable[[Event], None], shown: Draft) -> None:
        self._emit = emit
        self._text = _Text("text", self._tell, shown.text)
        self._reasoning = _Text("reasoning", self._tell, shown.reasoning)
        self.is_in_doubt = False
        """Whether a guardrail or a validator may yet reject what is written."""
        self.held = False
        """Readers are given none of it for now."""

    def _tell(self, event: Event) -> None:
        event.failed = bool(event.drop) and self.is_in_doubt
        self._emit(event)

    @property
    def text(self) -> str:
        return self._text.text

    @property
    def draft(self) -> Draft:
        return Draft(self._text.text, self._reasoning.text)

    def say(self, piece: str) -> None:
        self._text.add(piece, held=self.held)

    def think(self, piece: str) -> None:
        self._reasoning.add(piece, held=self.held)

    def replace(self, draft: Draft) -> None:
        """Readers are not told yet: a replay passes through texts that they have left behind."""
        self._text.replace(draft.text)
        self._reasoning.replace(draft.reasoning)

    def catch_up(self) -> None:
        if not self.held:
            self._reasoning.catch_up()
            self._text.catch_up()

    def close(self) -> None:
        """The answer stands: give readers all of it."""
        self._reasoning.close()
        self._text.close()

    def drop_unshown(self) -> None:
        self._text.drop_unshown()
        self._reasoning.drop_unshown()
