"""Small work on PostgreSQL runs on the event loop, where each of its statements is awaited on an async connection.

In a thread, each statement would wait for the GIL behind the event loop.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import namedtuple_row
from sqlalchemy import URL, Connection, Executable
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from turnkeep.store.pool import CONNECTIONS, ENGINE_OPTIONS
from turnkeep.store.postgres import PostgresTx, set_up
from turnkeep.store.postgres_statements import compiled
from turnkeep.store.transaction import Row

Result = TypeVar("Result")


class OnLoopTx(PostgresTx):
    """SQLAlchemy writes each statement once, and the driver runs it: SQLAlchemy's own running costs as much again."""

    def all(self, statement: Executable, /, **values: Any) -> Sequence[Row]:
        self.flush()
        return self._run(*compiled(statement, "numeric_dollar", tuple(values)).bound(values))

    def _execute(self, statements: Sequence[str]) -> None:
        self._run(";\n".join(statements), None)

    def _run(self, sql: str, values: Sequence[Any] | None) -> Sequence[Row]:
        async def run(driver: psycopg.AsyncConnection[Any]) -> Sequence[Any]:
            cursor = psycopg.AsyncRawCursor(driver, row_factory=namedtuple_row)
            await cursor.execute(sql, values, prepare=values is not None)
            return () if values is None else await cursor.fetchall()

        adapted: Any = self.connection.connection.dbapi_connection
        try:
            rows: Sequence[Row] = adapted.run_async(run)
        except psycopg.Error as error:
            if is_lost := adapted.closed or isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                self.connection.invalidate()
            raise DBAPIError.instance(None, None, error, psycopg.Error, connection_invalidated=is_lost) from error
        return rows


class PostgresOnLoop:
    def __init__(self, url: URL, timeout: float) -> None:
        self._engine = create_async_engine(url, **ENGINE_OPTIONS)
        set_up(self._engine.sync_engine, timeout)
        self._free = asyncio.Semaphore(CONNECTIONS)
        self._idle: list[AsyncConnection] = []
        """Kept out of the pool, whose checking out and in costs more than a statement."""

    async def run(self, check_time: Callable[[], None], work: Callable[[Connection], Result]) -> Result:
        """Work that has begun goes on if its caller is cancelled, as it would in a thread."""
        await self._free.acquire()
        task = asyncio.create_task(self._run(check_time, work))
        task.add_done_callback(self._ended)
        return await asyncio.shield(task)

    async def _run(self, check_time: Callable[[], None], work: Callable[[Connection], Result]) -> Result:
        check_time()
        connection = self._idle.pop() if self._idle else await self._engine.connect()
        try:
            return await connection.run_sync(work)
        finally:
            if connection.invalidated:  # the others were made to the same server
                await self._close(connection)
            elif _is_in_transaction(connection):
                await connection.close()
            else:
                self._idle.append(connection)

    async def _close(self, *more: AsyncConnection) -> None:
        idle, self._idle = self._idle, []
        for connection in (*more, *idle):
            await connection.close()
        await self._engine.dispose()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._free.release()
        if not task.cancelled():
            task.exception()  # if its caller has gone, asyncio would log the error, text and all

    async def close(self) -> None:
        for _ in range(CONNECTIONS):
            await self._free.acquire()
        await self._close()


def _is_in_transaction(connection: AsyncConnection) -> bool:
    synchronous: Any = connection.sync_connection
    return bool(synchronous.connection.driver_connection.pgconn.transaction_status != TransactionStatus.IDLE)
