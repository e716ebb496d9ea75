"""Keeps a model that never awaits from holding the event loop, and with it heartbeats, stops and the time limit."""

import asyncio
import time

_SLICE_SECONDS = 0.002


class Pace:
    """Ask `is_due` after each piece, and `pause` if so. Pausing after every piece would slow a fast stream."""

    def __init__(self) -> None:
        self._until = time.monotonic() + _SLICE_SECONDS

    def is_due(self) -> bool:
        return time.monotonic() > self._until

    async def pause(self) -> None:
        await asyncio.sleep(0)
        self._until = time.monotonic() + _SLICE_SECONDS
