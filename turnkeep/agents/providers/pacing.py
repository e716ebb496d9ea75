"""Keeps a model that never awaits from holding the event loop, and with it heartbeats, stops and the time limit."""

import asyncio
import time

_SLICE_SECONDS = 0.002


class Pace:
    """Ask `is_due` after each piece, and `pause` if so. A model that awaits its pieces is never made to pause."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._until: float | None = None

    def is_due(self) -> bool:
        if self._until is None:
            self._until = time.monotonic() + _SLICE_SECONDS
            self._loop.call_soon(self._note_the_loop_ran)
        return time.monotonic() > self._until

    def _note_the_loop_ran(self) -> None:
        self._until = None

    async def pause(self) -> None:
        await asyncio.sleep(0)
