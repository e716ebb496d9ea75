"""Keeps a process from using a database that was restored, until that has caught up with Temporal's ledger."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

RECHECK_SECONDS = 5

_is_checking: ContextVar[bool] = ContextVar("is_checking", default=False)


class Guard:
    """Runs a check before the store's first use, after a lost connection, and every few seconds while it is in use."""

    def __init__(self, check: Callable[[], Awaitable[None]]) -> None:
        self._check = check
        self._due_at = 0.0
        self._running: asyncio.Task[None] | None = None

    def doubt(self) -> None:
        self._due_at = 0.0

    async def passed(self) -> None:
        """Callers share one check, and its error."""
        if time.monotonic() >= self._due_at and not _is_checking.get():
            if self._running is None or self._running.done():
                self._running = asyncio.create_task(self._run())
                self._running.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(self._running)

    async def _run(self) -> None:
        _is_checking.set(True)  # the check's own reads must not wait for it
        await self._check()
        self._due_at = time.monotonic() + RECHECK_SECONDS

    async def close(self) -> None:
        if self._running and self._running.cancel():
            await asyncio.wait([self._running])
