"""Tells a database that may have been restored from one that has simply gone on.

The database holds a stamp of something that no backup can bring back with it:

- On PostgreSQL, the server's start time, the database's OID and the transaction that wrote one row. Restoring files
  starts a server, and restoring a dump writes the row again.
- On SQLite, a file beside the database and the time at which it last changed, which no copy keeps. It is written anew
  with each entry of the ledger, and every few seconds by a worker, so an earlier backup has another stamp.

A restart or a move is taken for a restore too. That costs a comparison with Temporal, and loses nothing.
"""

import secrets
import time
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import func, literal_column, select

from turnkeep.store.tables import stamps
from turnkeep.store.transaction import Tx, runs_on_loop

_ANCHOR, _STAMP, _RECOVERY = "anchor", "stamp", "recovery"

_ROWS = select(stamps.c.name, stamps.c.value)
_POSTGRES_STAMP = func.concat_ws(
    " ",
    func.extract("epoch", func.pg_postmaster_start_time()),
    literal_column("(SELECT oid FROM pg_database WHERE datname = current_database())"),
    literal_column("xmin"),
)
_ON_POSTGRES = _ROWS.add_columns(
    _POSTGRES_STAMP.label("stamp"), func.extract("epoch", func.clock_timestamp()).label("now")
)


class Reading(NamedTuple):
    now: float
    """By the database's clock."""
    stamp: str
    may_be_restored: bool
    recovery: str | None
    """Set while lists and running turns have yet to be seen to. Each restore has a value of its own."""


def _beside(tx: Tx) -> Path:
    return Path(f"{Path(str(tx.connection.engine.url.database)).resolve()}-stamp")


@runs_on_loop
def read(tx: Tx) -> Reading:
    rows = {row.name: row for row in tx.all(_ROWS if tx.dialect == "sqlite" else _ON_POSTGRES)}
    if tx.dialect == "sqlite":
        now, stamp = time.time(), _sqlite_stamp(_beside(tx))
    else:
        now, stamp = float(rows[_ANCHOR].now), rows[_ANCHOR].stamp
    stored = {name: row.value for name, row in rows.items()}
    return Reading(now, stamp, stamp != stored.get(_STAMP), stored.get(_RECOVERY))


def _sqlite_stamp(file: Path) -> str:
    try:
        return f"{file.stat().st_ctime_ns} {file.read_text(errors='replace')}"
    except FileNotFoundError:
        return ""


def _put(tx: Tx, name: str, value: str) -> None:
    tx.put(stamps, [{"name": name, "value": value}], replace=("value",))


def accept(tx: Tx) -> None:
    """The database lacks nothing that Temporal has: it is new, or the two have been compared."""
    if tx.dialect == "sqlite":
        _beside(tx).unlink(missing_ok=True)  # another user's process may have made it
        _beside(tx).write_text(secrets.token_hex(8))
    _put(tx, _STAMP, read(tx).stamp)


def renew(tx: Tx) -> None:
    """Make every backup so far known as one."""
    if tx.dialect == "sqlite" and not read(tx).may_be_restored:
        accept(tx)


def begin_recovery(tx: Tx) -> None:
    _put(tx, _RECOVERY, secrets.token_hex(8))


def end_recovery(tx: Tx, recovery: str) -> None:
    tx.delete(stamps, name=_RECOVERY, value=recovery)
