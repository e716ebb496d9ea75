"""Shrinks a chat's window until it fits a model whose context is smaller than the byte budget."""

from collections.abc import Callable

from cachetools import TTLCache
from msgspec.structs import replace

from turnkeep.core.carrying import Pair
from turnkeep.core.limits import KIB
from turnkeep.core.text import byte_size
from turnkeep.core.window import History, Window

Choose = Callable[[History], Window]


class Fitting:
    """Only a provider's refusal tells its limit. What fitted is remembered for the chat, so later turns need none."""

    def __init__(self) -> None:
        self._room: TTLCache[tuple[str, str], int] = TTLCache(10_000, 3600)

    def window(self, chat_id: str, agent: str, message: str, history: History, choose: Choose) -> Window:
        room = self._room.get((chat_id, agent))
        return choose(history) if room is None else _within(room - byte_size(message), history, choose)

    def smaller(self, refused: Window, history: History, choose: Choose) -> Window | None:
        """None once there is nothing left to give way."""
        return _within(size_of(refused) * 2 // 3, history, choose) if refused.pairs or refused.summary else None

    def remember(self, chat_id: str, agent: str, message: str, fitted: Window) -> None:
        self._room[chat_id, agent] = size_of(fitted) + byte_size(message) + KIB


def size_of(window: Window) -> int:
    return sum(pair.size for pair in window.pairs) + (byte_size(window.summary.text) if window.summary else 0)


def _within(size: int, history: History, choose: Choose) -> Window:
    chosen = choose(replace(history, threshold_bytes=max(KIB, min(size, history.threshold_bytes))))
    if size < KIB or size_of(chosen) > size:
        covered = chosen.summary.covers if chosen.summary else 0
        return Window(pins=chosen.pins, omitted=chosen.omitted + covered + len(chosen.pairs))
    # A request for a summary must fit too.
    room = size - (byte_size(chosen.summary.text) if chosen.summary else 0)
    folded: list[Pair] = []
    for pair in chosen.to_summarize:
        if (room := room - pair.size) < 0 and folded:
            break
        folded.append(pair)
    return replace(chosen, to_summarize=folded)
