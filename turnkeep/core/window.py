"""Which earlier turns a turn is given. One function decides it for every kind of agent."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from turnkeep.core.endings import Finish
from turnkeep.core.limits import KIB
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.speakers import defused
from turnkeep.core.text import byte_size, cut

BUDGET_BYTES = 192 * KIB
PART_BYTES = 32 * KIB
SUMMARY_BYTES = 16 * KIB
COMPACT_TURNS = 200
STOPPED_MARK = "[stopped before the answer was finished]"
CUT_MARKS: dict[Finish | None, str] = {
    "length": "[cut off at the model's length limit before the answer was finished]",
    "content_filter": "[cut off by a content filter before the answer was finished]",
}
NO_ANSWER_MARK = "[no answer]"

_NOTES_BYTES = 120
"""For the words around a summary, and the count of omitted turns."""


class History(Struct, frozen=True, kw_only=True):
    """How much of a chat an agent is given."""

    max_messages: int = 40
    """The window without `compact`. A turn is two messages."""
    compact: Literal["trim", "summarize"] | None = None
    """Widen the window to 200 turns, and say what the oldest give way to."""
    threshold_bytes: int = BUDGET_BYTES
    """Lowers the byte budget for earlier turns."""

    def __post_init__(self) -> None:
        if self.compact not in (None, "trim", "summarize"):
            raise Misconfigured('History(compact=...) takes "trim", "summarize" or None.')
        if self.max_messages < 0:
            raise Misconfigured("History(max_messages=...) cannot be negative.")
        if not KIB <= self.threshold_bytes <= BUDGET_BYTES:
            raise Misconfigured(f"History(threshold_bytes=...) must be from {KIB} to {BUDGET_BYTES}.")

    @property
    def turns(self) -> int:
        return COMPACT_TURNS if self.compact else self.max_messages // 2

    @property
    def summary_bytes(self) -> int:
        return min(SUMMARY_BYTES, self.threshold_bytes // 4)


class Pair(Struct, frozen=True):
    """An earlier turn as a model sees it. Neither half is ever blank."""

    number: int
    at: int
    message: str
    answer: str

    @property
    def size(self) -> int:
        return byte_size(self.message) + byte_size(self.answer)


class Summary(Struct, frozen=True):
    text: str
    through: int
    """The number of the newest turn in it."""
    covers: int
    oldest_at: int


class Window(Struct, frozen=True):
    pairs: Sequence[Pair] = ()
    pins: Sequence[str] = ()
    summary: Summary | None = None
    omitted: int = 0
    to_summarize: Sequence[Pair] = ()
    """Turns that should be folded into the summary first. The window stands as it is if that fails."""


def carry(number: int, at: int, message: str, answer: str, *, stopped: bool, finish: Finish | None = None) -> Pair:
    mark = STOPPED_MARK if stopped else CUT_MARKS.get(finish)
    if not answer.strip():
        answer = mark or NO_ANSWER_MARK
    elif mark:
        answer = f"{cut(answer, PART_BYTES - len(mark) - 2)}\n\n{mark}"
    return Pair(number, at, cut(message, PART_BYTES), cut(answer, PART_BYTES))


def _newest(pairs: Sequence[Pair], turns: int, size: int) -> Sequence[Pair]:
    kept = 0
    for pair in reversed(pairs):
        size -= pair.size
        if kept == turns or size < 0:
            break
        kept += 1
    return pairs[len(pairs) - kept :]


def window(
    history: History, pairs: Sequence[Pair], earlier: int, pins: Sequence[str] = (), summary: Summary | None = None
) -> Window:
    """Choose from `pairs`, the newest turns that `summary` does not cover, of `earlier` turns in all."""
    room = history.threshold_bytes - _NOTES_BYTES - (byte_size(summary.text) if summary else 0)
    kept = _newest(pairs, history.turns, room)
    to_summarize: Sequence[Pair] = ()
    if history.compact == "summarize" and len(kept) < len(pairs):
        # Folding down to half the window leaves room for many turns before the next request.
        staying = max(1, len(_newest(pairs, history.turns // 2, history.threshold_bytes // 2)))
        # The oldest go first, as many as fit in one request, so that a backlog is summarized with no gap.
        to_summarize = _newest(pairs[:-staying][::-1], len(pairs), BUDGET_BYTES - SUMMARY_BYTES)[::-1]
    if pairs and history.turns and not kept:
        last = pairs[-1]
        kept = [Pair(last.number, last.at, cut(last.message, room // 2), cut(last.answer, room // 2))]
    omitted = earlier - len(kept) - (summary.covers if summary else 0)
    return Window(kept, pins, summary, max(0, omitted), to_summarize)


def summarized(history: History, before: Window, text: str) -> Summary:
    """The summary that takes the place of `before.summary` and `before.to_summarize`."""
    folded, earlier = before.to_summarize, before.summary
    return Summary(
        text=cut(defused(text.strip()), history.summary_bytes),
        through=folded[-1].number,
        covers=len(folded) + (earlier.covers if earlier else 0),
        oldest_at=min([pair.at for pair in folded] + ([earlier.oldest_at] if earlier else [])),
    )
