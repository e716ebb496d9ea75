"""PostgreSQL connections that give up on a silent server.

A frozen server's kernel still acknowledges packets, so neither TCP nor the server's own time-outs notice.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.pq import TransactionStatus
from sqlalchemy import Dialect

from turnkeep.core.refusals import Misconfigured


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


def check_options(names: Iterable[str]) -> None:
    """Other tools' URLs carry options such as `schema`, which the driver turns down only as it connects."""
    if unknown := set(names) - {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}:
        raise Misconfigured(f"PostgreSQL has no connection option {min(unknown)!r}. Remove it from the database's URL.")


def connect(seconds: float, dialect: Dialect, _record: object, args: Any, options: Any) -> Any:
    """For SQLAlchemy's `do_connect` event, once given the seconds."""
    options = options | {"connect_timeout": math.ceil(min(float(options["connect_timeout"]), seconds))}
    if dialect.is_async:
        connection: Any = dialect.connect(*args, **options, async_creator_fn=_AsyncConnection.connect)
    else:
        connection = _Connection.connect(*args, **options)
    dialect.get_driver_connection(connection).seconds = seconds
    return connection
