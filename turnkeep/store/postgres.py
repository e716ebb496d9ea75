"""What is particular to PostgreSQL: batches in one round trip, and its connections.

The connections suit a pooler, and give up on a server that is read-only or silent. A frozen server's kernel still
acknowledges packets, so neither TCP nor the server's own time-outs would notice.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.adapt import Transformer
from psycopg.pq import TransactionStatus
from sqlalchemy import Dialect, Engine, Executable, Table, bindparam, event, func, select
from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import StatementError
from sqlalchemy.pool import ConnectionPoolEntry

from turnkeep.core.refusals import Misconfigured
from turnkeep.store.postgres_schema import IN_OWN_SCHEMA
from turnkeep.store.postgres_statements import compiled
from turnkeep.store.transaction import Deferred, Tx

_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
# A worker that is frozen in mid-transaction must not hold a chat's lock for ever.
_LIMITS = "SET {0} idle_in_transaction_session_timeout = '10s'; SET {0} lock_timeout = '15s'"


@cache
def _insert_arrays(table: Table, columns: tuple[str, ...]) -> Executable:
    arrays = (func.unnest(bindparam(f"all_{name}", type_=ARRAY(table.c[name].type))) for name in columns)
    return insert(table).from_select(columns, select(*arrays)).on_conflict_do_nothing().inline()


class PostgresTx(Tx):
    """Sends deferred writes as one message of several statements, whose values the driver has quoted.

    The server has all of it before it takes a lock, so a client that freezes cannot be holding one. With the driver's
    pipeline mode it could.
    """

    def put(self, table: Table, rows: Sequence[Mapping[str, Any]], **options: Any) -> None:
        if options or len(rows) < 2:
            super().put(table, rows, **options)
        else:  # as one statement, which the server plans once
            columns = tuple(rows[0])
            self.defer(
                _insert_arrays(table, columns), **{f"all_{name}": [row[name] for row in rows] for name in columns}
            )

    def commit(self) -> None:
        begin = [self.connection.info["begin"]] if self._deferred and not self.in_transaction else []
        end = ["COMMIT"] if begin or self.in_transaction else []
        if statements := [*begin, *self._rendered(self._deferred), *end, *self._rendered(self.after_commit)]:
            self._execute(statements)

    def _send(self, deferred: Sequence[Deferred]) -> None:
        if sum(len(rows) for _, rows in deferred) == 1:
            super()._send(deferred)
        else:
            self._execute(list(self._rendered(deferred)))

    def _rendered(self, deferred: Sequence[Deferred]) -> Iterator[str]:
        quoting = self.connection.info["quoting"]
        quoted, encoding = quoting.as_literal, quoting.encoding
        for statement, rows in deferred:
            written = compiled(statement, "format", tuple(rows[0]))
            for row in rows:
                sql, values = written.bound(row)
                yield sql % tuple("NULL" if value is None else quoted(value).decode(encoding) for value in values)

    def _execute(self, statements: Sequence[str]) -> None:
        try:
            self.connection.exec_driver_sql(";\n".join(statements), execution_options={"no_parameters": True})
        except StatementError as error:
            error.statement = None  # it has the values in it, which must stay out of logs
            raise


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


def set_up(engine: Engine, timeout: float | None) -> None:
    engine.update_execution_options(schema_translate_map=IN_OWN_SCHEMA)
    if timeout:
        event.listen(engine, "do_connect", partial(_connect, timeout))
    event.listen(engine, "connect", _prepare)
    event.listen(engine, "handle_error", _leave_if_read_only)


def check_options(options: Mapping[str, object]) -> None:
    """Other tools' URLs carry options such as `schema`, which the driver turns down only as it connects."""
    if unknown := set(options) - {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}:
        raise Misconfigured(f"PostgreSQL has no connection option {min(unknown)!r}. Remove it from the database's URL.")
    if not str(options["connect_timeout"]).strip().isdecimal():
        raise Misconfigured("In the database's URL, `connect_timeout` must be a whole number of seconds.")


def _connect(seconds: float, dialect: Dialect, _record: object, args: Any, options: Any) -> Any:
    """For SQLAlchemy's `do_connect` event, once given the seconds."""
    options = options | {"connect_timeout": math.ceil(min(float(options["connect_timeout"]), seconds))}
    if dialect.is_async:
        connection: Any = dialect.connect(*args, **options, async_creator_fn=_AsyncConnection.connect)
    else:
        connection = _Connection.connect(*args, **options)
    dialect.get_driver_connection(connection).seconds = seconds
    return connection


def _prepare(connection: Any, record: ConnectionPoolEntry) -> None:
    """A pooler may lend the session to others between transactions, so behind one nothing is kept in it."""
    driver: Any = record.driver_connection
    record.info["quoting"] = Transformer(driver)
    cursor = connection.cursor()
    cursor.execute("SELECT pg_backend_pid()")
    if cursor.fetchone()[0] == driver.info.backend_pid:  # a pooler makes up the one that it gives on connecting
        cursor.execute(_LIMITS.format("SESSION"))
        cursor.execute("SET jit = off")  # it would spend 200 ms on compiling a statement that takes 2
        record.info["begin"] = _BEGIN
    else:
        driver.prepare_threshold = None  # another client's statement of the same name would run in its place
        driver.add_notify_handler(lambda _: None)  # else the driver hoards those of whoever listened on the session
        record.info["begin"] = f"{_BEGIN}; {_LIMITS.format('LOCAL')}"


def _leave_if_read_only(context: ExceptionContext) -> None:
    """It counts as an outage. After a failover, only a new connection finds the new primary."""
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True
