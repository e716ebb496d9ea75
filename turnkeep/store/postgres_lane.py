"""PostgreSQL's lane for the small, frequent work of a turn.

In a thread, each statement would wait for the GIL behind the event loop. So brief work runs on the loop, over async
connections: SQLAlchemy's greenlet bridge turns each of its statements into an await.
"""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import URL
from sqlalchemy.util import greenlet_spawn

from turnkeep.store.engine import CONNECTIONS, make_engine

Result = TypeVar("Result")


class PostgresLane:
    def __init__(self, url: URL, timeout: float) -> None:
        self.engine = make_engine(url.set(drivername="postgresql+psycopg_async"), timeout=timeout)
        self._connections = asyncio.Semaphore(CONNECTIONS)

    async def run(self, work: Callable[[], Result]) -> Result:
        """Work that has begun goes on if its caller is cancelled, as it would in a thread."""
        await self._connections.acquire()
        task = asyncio.create_task(greenlet_spawn(work))
        task.add_done_callback(self._ended)
        return await asyncio.shield(task)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._connections.release()
        if not task.cancelled():
            task.exception()  # if its caller has gone, asyncio would log the error, text and all

    async def close(self) -> None:
        for _ in range(CONNECTIONS):
            await self._connections.acquire()
        await greenlet_spawn(self.engine.dispose)
