"""Keeps models' streams from holding the event loop, and with it heartbeats, stops and the time limit.

All streams share one slice of each pass of the loop. Past it they go on one at a time, so a pass stays short however
many there are, and though one of them never awaits.
"""

import asyncio
import time
from weakref import WeakValueDictionary

_SLICE_SECONDS = 0.002


class _Slice:
    def __init__(self) -> None:
        self.until: float | None = None
        self.line = asyncio.Lock()

    def note_the_loop_ran(self) -> None:
        self.until = None


_slices: WeakValueDictionary[asyncio.AbstractEventLoop, _Slice] = WeakValueDictionary()


class Pace:
    """Ask `is_due` after each piece, and `pause` if so. On a loop with time to spare, no stream is made to pause."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._slice = _slices.setdefault(self._loop, _Slice())

    def is_due(self) -> bool:
        if self._slice.until is None:
            self._slice.until = time.monotonic() + _SLICE_SECONDS
            self._loop.call_soon(self._slice.note_the_loop_ran)
        return time.monotonic() > self._slice.until

    async def pause(self) -> None:
        async with self._slice.line:
            await asyncio.sleep(0)
