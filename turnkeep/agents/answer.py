"""The text of an answer while it is written, kept in step with what readers were shown."""

from collections.abc import Callable

from turnkeep.core.limits import ANSWER_BYTES
from turnkeep.core.refusals import TurnkeepError
from turnkeep.core.stream import Event, correction
from turnkeep.core.text import CUT_MARK, byte_size, clean, cut

_RUNAWAY_BYTES = 4 * ANSWER_BYTES


class TurnFailed(TurnkeepError):
    """Ends a turn as failed, with this sentence as its error."""


class _Pieces:
    """Pieces of one text, cut at the answer limit."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.size = 0
        self.half_pair = ""

    def add(self, piece: str) -> str:
        """Append a piece and return it as kept."""
        piece, self.half_pair = self.half_pair + piece, ""
        if "\ud800" <= piece[-1:] <= "\udbff":  # its other half may open the next piece
            piece, self.half_pair = piece[:-1], piece[-1]
        piece = clean(piece)
        room, self.size = ANSWER_BYTES - self.size, self.size + byte_size(piece)
        if self.size > _RUNAWAY_BYTES:
            raise TurnFailed("The agent wrote more than 16 MiB without finishing.")
        if self.size > ANSWER_BYTES:
            piece = "" if room < 0 else cut(piece, room)
        self.parts.append(piece)
        return piece

    def text(self) -> str:
        self.parts = ["".join(self.parts)]
        return self.parts[0]


class Answer:
    def __init__(self, emit: Callable[[Event], None], shown: str, reasoning: str) -> None:
        self._emit = emit
        self._text, self._reasoning = _Pieces(), _Pieces()
        self._reasoning.add(reasoning)
        self._shown: str | None = shown or None
        """What readers hold, while that differs from the text."""

    @property
    def text(self) -> str:
        return self._text.text()

    @property
    def reasoning(self) -> str:
        return cut(self._reasoning.text(), ANSWER_BYTES)

    def say(self, piece: str) -> None:
        self.catch_up()
        kept = self._text.add(piece)
        if kept == CUT_MARK:  # there may have been no room left for the mark itself
            size, before = self._text.size, self.text.removesuffix(CUT_MARK)
            self.replace(cut(self.text, ANSWER_BYTES))
            self._text.size = size
            self._shown = before
            self.catch_up()
        elif kept:
            self._emit(Event("text", kept))

    def think(self, piece: str) -> None:
        if kept := self._reasoning.add(piece):
            self._emit(Event("reasoning", kept))

    def replace(self, text: str) -> None:
        """Change the text without telling readers yet: a replay passes through texts that they have left behind."""
        if self._shown is None:
            self._shown = self.text
        self._text = _Pieces()
        self._text.add(cut(clean(text), ANSWER_BYTES))

    def catch_up(self) -> None:
        if self._shown is not None:
            for event in correction(self._shown, self.text):
                self._emit(event)
            self._shown = None

    def close(self) -> None:
        if self._text.half_pair:
            self._text.half_pair = ""
            self.say("\ufffd")
        self.catch_up()
