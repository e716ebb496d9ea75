"""Which earlier turns a turn is given. One function decides it for every kind of agent."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnkeep.core.carrying import Pair
from turnkeep.core.limits import KIB
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.speakers import defused
from turnkeep.core.text import byte_size, cut

BUDGET_BYTES = 192 * KIB
SUMMARY_BYTES = 16 * KIB
COMPACT_TURNS = 200

_BLOCKS = 1, 5, 6, 12, 24, 48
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
    tools: bool = True
    """False gives only what was said and answered."""
    transcript: bool = False
    """True gives the earlier turns as one text ahead of the message, as a harness always gets them."""

    def __post_init__(self) -> None:
        if self.compact not in (None, "trim", "summarize"):
            raise Misconfigured('History(compact=...) takes "trim", "summarize" or None.')
        if not (isinstance(self.tools, bool) and isinstance(self.transcript, bool)):
            raise Misconfigured("History(tools=...) and History(transcript=...) take True or False.")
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


def _newest(pairs: Sequence[Pair], turns: int, size: int) -> Sequence[Pair]:
    kept = 0
    for pair in reversed(pairs):
        size -= pair.size
        if kept == turns or size < 0:
            break
        kept += 1
    return pairs[len(pairs) - kept :]


def _kept(history: History, whole: Sequence[Pair], slim: Sequence[Pair], earlier: int, room: int) -> list[Pair]:
    """Large results give way first, then turns, and both in blocks: a provider's cache serves only a request that
    begins as the last one did. `slim` are the same turns as `whole`, without their large results."""
    count = len(_newest(slim, history.turns, room))
    is_exact = count == len(slim) or (count == history.turns and not history.compact)
    count = count if is_exact else _in_blocks(count, earlier)
    whole, slim = whole[len(whole) - count :], slim[len(slim) - count :]
    room -= sum(pair.size for pair in slim)
    intact = 0
    while intact < count and (room := room - whole[-1 - intact].size + slim[-1 - intact].size) >= 0:
        intact += 1
    intact = intact if intact == count else _in_blocks(intact, earlier)
    return [*slim[: count - intact], *whole[count - intact :]]


def _in_blocks(fitting: int, earlier: int) -> int:
    """How many of the newest turns to take, so that the oldest of them stays the same for a block of turns."""
    block = max(size for size in _BLOCKS if size <= max(fitting // 2, min(fitting, _BLOCKS[2]), 1))
    return fitting - (fitting - earlier) % block


def window(
    history: History, pairs: Sequence[Pair], earlier: int, pins: Sequence[str] = (), summary: Summary | None = None
) -> Window:
    """Choose from `pairs`, the newest turns that `summary` does not cover, of `earlier` turns in all."""
    room = history.threshold_bytes - _NOTES_BYTES - (byte_size(summary.text) if summary else 0)
    if history.transcript or not history.tools:
        pairs = [replace(pair, parts=()) for pair in pairs]
    whole, pairs = pairs, [pair.with_small_results() for pair in pairs]
    kept = _kept(history, whole, pairs, earlier, room)
    to_summarize: Sequence[Pair] = ()
    if history.compact == "summarize" and len(_newest(pairs, history.turns, room)) < len(pairs):
        # Folding down to half the window leaves room for many turns before the next request.
        staying = max(1, len(_newest(pairs, history.turns // 2, history.threshold_bytes // 2)))
        # The oldest go first, as many as fit in one request, so that a backlog is summarized with no gap.
        to_summarize = _newest(pairs[:-staying][::-1], len(pairs), BUDGET_BYTES - SUMMARY_BYTES)[::-1]
    if pairs and history.turns and not kept:
        last = pairs[-1]
        kept = [replace(last, message=cut(last.message, room // 2), answer=cut(last.answer, room // 2), parts=())]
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
