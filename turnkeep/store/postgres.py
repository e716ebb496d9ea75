"""A PostgreSQL connection that gives up on a silent server."""

from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.pq import TransactionStatus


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


def connect(seconds: float, _dialect: object, _record: object, args: Any, options: Any) -> ImpatientConnection:
    """For SQLAlchemy's `do_connect` event, once given the seconds."""
    connection = ImpatientConnection.connect(*args, **options)
    connection.seconds = seconds
    return connection
