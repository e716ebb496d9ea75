"""PostgreSQL connections that suit a pooler, and give up on a read-only or silent server.

A frozen server's kernel still acknowledges packets, so neither TCP nor the server's own time-outs notice.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.pq import TransactionStatus
from sqlalchemy import Dialect
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.pool import ConnectionPoolEntry

from turnkeep.core.refusals import Misconfigured

_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
# A worker that is frozen in mid-transaction must not hold a chat's lock for ever.
_LIMITS = "SET {0} idle_in_transaction_session_timeout = '10s'; SET {0} lock_timeout = '15s'"


@contextmanager
def _closing_if_silent(connection: "_Connection | _AsyncConnection") -> Iterator[None]:
    try:
        yield
    except psycopg.OperationalError:
        if connection.pgconn.transaction_status != TransactionStatus.ACTIVE:
            raise
        connection.pgconn.finish()
        raise psycopg.OperationalError(f"a statement got no answer within {connection.seconds} seconds") from None


class _Connection(psycopg.Connection[Any]):
    seconds: float | None = None

    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        with _closing_if_silent(self):
            return super().wait(gen, interval, timeout or self.seconds)


class _AsyncConnection(psycopg.AsyncConnection[Any]):
    seconds: float | None = None

    async def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        with _closing_if_silent(self):
            return await super().wait(gen, interval, timeout or self.seconds)


def check_options(options: Mapping[str, object]) -> None:
    """Other tools' URLs carry options such as `schema`, which the driver turns down only as it connects."""
    if unknown := set(options) - {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}:
        raise Misconfigured(f"PostgreSQL has no connection option {min(unknown)!r}. Remove it from the database's URL.")
    if not str(options["connect_timeout"]).strip().isdecimal():
        raise Misconfigured("In the database's URL, `connect_timeout` must be a whole number of seconds.")


def connect(seconds: float, dialect: Dialect, _record: object, args: Any, options: Any) -> Any:
    """For SQLAlchemy's `do_connect` event, once given the seconds."""
    options = options | {"connect_timeout": math.ceil(min(float(options["connect_timeout"]), seconds))}
    if dialect.is_async:
        connection: Any = dialect.connect(*args, **options, async_creator_fn=_AsyncConnection.connect)
    else:
        connection = _Connection.connect(*args, **options)
    dialect.get_driver_connection(connection).seconds = seconds
    return connection


def prepare(connection: Any, record: ConnectionPoolEntry) -> None:
    """A pooler may lend the session to others between transactions, so behind one nothing is kept in it."""
    driver: Any = record.driver_connection
    cursor = connection.cursor()
    cursor.execute("SELECT pg_backend_pid()")
    if cursor.fetchone()[0] == driver.info.backend_pid:  # a pooler makes up the one that it gives on connecting
        cursor.execute(_LIMITS.format("SESSION"))
        record.info["begin"] = _BEGIN
    else:
        driver.prepare_threshold = None  # another client's statement of the same name would run in its place
        driver.add_notify_handler(lambda _: None)  # else the driver hoards those of whoever listened on the session
        record.info["begin"] = f"{_BEGIN}; {_LIMITS.format('LOCAL')}"


def leave_if_read_only(context: ExceptionContext) -> None:
    """It counts as an outage. After a failover, only a new connection finds the new primary."""
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True
