"""SQLite's lane for the small, frequent work of a turn.

SQLite's driver gives up the GIL several times a statement, and a thread then waits its turn behind the event loop.
So brief work runs on the loop itself, where it takes microseconds. Only the commit, which waits for the disk, goes
to a thread, and all writes that arrive meanwhile share the next one.
"""

import asyncio
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine

from turnkeep.store.transaction import Tx
from turnkeep.store.wakeups import Wakeups

Result = TypeVar("Result")
_Job = tuple[Callable[[Tx], Any], "asyncio.Future[Any]"]

_GROUP_SECONDS = 0.005


class SqliteLane:
    def __init__(self, engine: Engine, new_tx: Callable[[Connection], Tx], wakeups: Wakeups) -> None:
        self._new_tx, self._wakeups = new_tx, wakeups
        # Its own thread: on a shared one, a commit could queue behind a writer that waits for this very commit.
        self._committer = ThreadPoolExecutor(1, "turnkeep-commit")
        self._reading, self._writing = engine.connect(), engine.connect()
        self._writing.exec_driver_sql("PRAGMA busy_timeout = 0")  # the loop must not wait for another writer
        self._driver: sqlite3.Connection = self._writing.connection.driver_connection  # type: ignore[assignment]
        self._waiting: deque[_Job] = deque()
        self._draining: asyncio.Task[None] | None = None
        self.write_lock = asyncio.Lock()
        """Other writers of this process take it too, and so queue fairly."""

    def read(self, work: Callable[[Tx], Result]) -> Result:
        return work(self._new_tx(self._reading))

    def write(self, work: Callable[[Tx], Result]) -> "asyncio.Future[Result]":
        done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((work, done))
        self._draining = self._draining or asyncio.create_task(self._drain())
        return done

    async def close(self) -> None:
        if self._draining:
            await self._draining
        self._committer.shutdown()
        self._reading.close()
        self._writing.close()

    async def _drain(self) -> None:
        while self._waiting:
            group: list[tuple[asyncio.Future[Any], Any, Exception | None]] = []
            try:
                async with self.write_lock:
                    topics = await self._commit(group)
                self._wakeups.wake(topics)
            except Exception as error:
                with suppress(sqlite3.Error):  # the callers must hear of the first error
                    self._driver.rollback()
                self._new_tx(self._writing).keyring.forget()  # it may hold a key that was never committed
                failed = [done for done, _, _ in group] or [self._waiting.pop()[1] for _ in range(len(self._waiting))]
                group = [(done, None, error) for done in failed]
            for done, result, problem in group:
                if not done.done():
                    done.set_exception(problem) if problem else done.set_result(result)
        self._draining = None

    async def _commit(self, group: list[tuple["asyncio.Future[Any]", Any, Exception | None]]) -> set[str]:
        if not await self._begin():
            return set()
        whole, until = self._new_tx(self._writing), time.monotonic() + _GROUP_SECONDS
        while self._waiting and (not group or time.monotonic() < until):
            (work, done), tx = self._waiting.popleft(), self._new_tx(self._writing)
            if done.cancelled():
                continue
            self._driver.execute("SAVEPOINT job")
            try:
                group.append((done, work(tx), None))
                whole.topics |= tx.topics
            except Exception as problem:
                group.append((done, None, problem))
                self._driver.execute("ROLLBACK TO job")
            self._driver.execute("RELEASE job")
        self._wakeups.announce(whole)
        await asyncio.get_running_loop().run_in_executor(self._committer, self._driver.commit)
        return whole.topics

    async def _begin(self) -> bool:
        """Wait for other processes' writes, for as long as any caller does."""
        while self._waiting:
            try:
                self._driver.execute("BEGIN IMMEDIATE")
                return True
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
            await asyncio.sleep(0.001)
            self._waiting = deque(job for job in self._waiting if not job[1].cancelled())
        return False
