"""A PostgreSQL connection that gives up on a silent server."""

import math
from collections.abc import Iterable
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.pq import TransactionStatus

from turnkeep.core.refusals import Misconfigured


class ImpatientConnection(psycopg.Connection[Any]):
    """A frozen server's kernel still acknowledges packets, so neither TCP nor the server's own time-outs notice."""

    seconds: float | None = None

    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        try:
            return super().wait(gen, interval, timeout or self.seconds)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
                raise
            self.close()
            raise psycopg.OperationalError(f"a statement got no answer within {self.seconds} seconds") from None


def check_options(names: Iterable[str]) -> None:
    """Other tools' URLs carry options such as `schema`, which the driver turns down only as it connects."""
    if unknown := set(names) - {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}:
        raise Misconfigured(f"PostgreSQL has no connection option {min(unknown)!r}. Remove it from the database's URL.")


def connect(seconds: float, _dialect: object, _record: object, args: Any, options: Any) -> ImpatientConnection:
    """For SQLAlchemy's `do_connect` event, once given the seconds."""
    patience = min(float(options["connect_timeout"]), seconds)
    connection = ImpatientConnection.connect(*args, **options | {"connect_timeout": math.ceil(patience)})
    connection.seconds = seconds
    return connection
