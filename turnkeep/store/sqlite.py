"""What is particular to SQLite: its file, its connections, and work on the event loop.

SQLite's driver gives up the GIL several times a statement, and a thread then waits its turn behind the event loop.
So small work runs on the loop itself, where it takes microseconds. Only the commit, which waits for the disk, goes
to a thread, and all writes that arrive meanwhile share the next one.
"""

import asyncio
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.pool import ConnectionPoolEntry

from turnkeep.core.refusals import Misconfigured
from turnkeep.store.pool import ENGINE_OPTIONS
from turnkeep.store.transaction import Tx
from turnkeep.store.wakeups import Wakeups

Result = TypeVar("Result")
_Job = tuple[Callable[[Tx], Any], "asyncio.Future[Any]"]

_GROUP_SECONDS = 0.005
_WAIT_SECONDS = 15
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",  # a destroyed key must not linger in a free page
)


def make_engine(url: URL, create: bool) -> Engine:
    _check_file(Path(str(url.database)), create)
    engine = create_engine(url, connect_args={"timeout": _WAIT_SECONDS}, **ENGINE_OPTIONS)
    event.listen(engine, "connect", _prepare)
    return engine


def _check_file(path: Path, create: bool) -> None:
    if path.is_dir():
        raise Misconfigured(f"{path} is a folder, not a database. Name a file in TURNKEEP_DATABASE_URL.")
    if path.exists():
        return
    if not create:
        raise Misconfigured(f"There is no database at {path}. Run `turnkeep migrate` to make it.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT, 0o600))
    except OSError as error:
        raise Misconfigured(f"The database cannot be made at {path}: {error.strerror}.") from None


def _prepare(connection: sqlite3.Connection, record: ConnectionPoolEntry) -> None:
    record.info["begin"] = "BEGIN IMMEDIATE"
    try:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        connection.close()
        raise Misconfigured("The file in TURNKEEP_DATABASE_URL is not a database, or is damaged. Check it.") from None


class SqliteOnLoop:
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
        whole, until = self._joined(), time.monotonic() + _GROUP_SECONDS
        while self._waiting and (not group or time.monotonic() < until):
            (work, done), tx = self._waiting.popleft(), self._joined()
            if done.cancelled():
                continue
            self._driver.execute("SAVEPOINT job")
            try:
                result = work(tx)
                tx.flush()
                group.append((done, result, None))
                whole.topics |= tx.topics
            except Exception as problem:
                group.append((done, None, problem))
                self._driver.execute("ROLLBACK TO job")
            self._driver.execute("RELEASE job")
        self._wakeups.announce(whole)
        whole.flush()
        await asyncio.get_running_loop().run_in_executor(self._committer, self._driver.commit)
        return whole.topics

    def _joined(self) -> Tx:
        """A part of the transaction that `_begin` has opened."""
        tx = self._new_tx(self._writing)
        tx.in_transaction = True
        return tx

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
