"""What a worker can carry. It measures its event loop, and `core/shares.py` decides whose turn runs."""

import asyncio
import random
import time

from turnkeep.agents.providers.pacing import Pace
from turnkeep.core.shares import Claimant, Place, Shares
from turnkeep.ops import metrics

MAX_TURNS = 900
"""Under the 1,000 connections of a provider's client, so that a turn in the reserve still gets one."""
WAITING_IN_PLACE = 100
"""So many turns may wait a moment on the worker, which costs less than going back to Temporal."""

_IN_PLACE_SECONDS = 2
_TICK_SECONDS = 0.05
_SLOW_SECONDS = 0.1
"""A worker is full once its streams are this late, on average."""
_SMOOTHING_SECONDS, _CPU_SMOOTHING_SECONDS = 0.5, 10
_LATE_SECONDS = 3
"""How long after its pause a waiting turn may take to come back."""


def _smoothed(average: float, sample: float, weight: float) -> float:
    return average + min(weight, 1) * (sample - average)


class Capacity:
    def __init__(self, max_turns: int) -> None:
        self.shares = Shares(max_turns)
        self._lag = self._cpu = 0.0
        self._in_place = 0
        self._tick = asyncio.Event()

    async def keep_measuring(self) -> None:
        """A worker's background job."""
        pace = Pace()
        while True:
            began, cpu_before = time.monotonic(), time.thread_time()
            await asyncio.sleep(_TICK_SECONDS)
            await pace.pause()  # behind the streams that wait for the loop, so that their wait counts as its lag
            now = time.monotonic()
            took = max(now - began, _TICK_SECONDS)
            self._lag = _smoothed(self._lag, took - _TICK_SECONDS, took / _SMOOTHING_SECONDS)
            self._cpu = _smoothed(self._cpu, (time.thread_time() - cpu_before) / took, took / _CPU_SMOOTHING_SECONDS)
            self._tick.set()
            self._tick.clear()
            running, waiting = self.shares.running, self.shares.waiting(now)
            wanted = (running + waiting) / max(running, 1) if waiting else running / self.shares.usual_turns
            metrics.note_load(max(wanted, self._cpu), waiting, self._lag)

    def take_uncontested(self) -> Place | None:
        return self.shares.take_uncontested(time.monotonic(), is_slow=self._lag > _SLOW_SECONDS)

    def _take(self, who: Claimant) -> Place | None:
        return self.shares.take(who, time.monotonic(), is_slow=self._lag > _SLOW_SECONDS)

    async def take(self, chat_id: str, who: Claimant, *, may_linger: bool) -> Place | float:
        """A place, or the seconds after which to ask again."""
        until = time.monotonic() + _IN_PLACE_SECONDS
        self.shares.note_waiting(chat_id, who, until + _LATE_SECONDS)
        place = self._take(who)
        if not place and may_linger and self._in_place < WAITING_IN_PLACE:
            self._in_place += 1
            try:
                while not place and time.monotonic() < until:
                    await self._tick.wait()
                    place = self._take(who)
            finally:
                self._in_place -= 1
        if place:
            self.shares.forget(chat_id)
            return place
        pause = self.shares.pause_for(who) * random.uniform(0.5, 1.5)
        self.shares.note_waiting(chat_id, who, time.monotonic() + pause + _LATE_SECONDS)
        return pause
