"""A connection pool for either database."""

import os
import sqlite3
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.pool import ConnectionPoolEntry

from turnkeep.core.refusals import Misconfigured

CONNECTIONS = 8
SQLITE_WAIT_SECONDS = 15

_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",  # a destroyed key must not linger in a free page
)
_POSTGRES_OPTIONS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "60",  # firewalls drop quiet connections unannounced, and a listener would never know
    "application_name": "turnkeep",
}


def parse_url(text: str) -> URL:
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    backend = url.drivername.lower().partition("+")[0]
    if backend in ("postgres", "postgresql"):
        if "@" in (url.host or ""):  # the rest of the password would be looked up as a host, and shown in the error
            raise Misconfigured("TURNKEEP_DATABASE_URL has more than one @. In a password, write it as %40.")
        return url.set(drivername="postgresql+psycopg", query=_POSTGRES_OPTIONS | dict(url.query))
    if backend in ("sqlite", "sqlite3") and not url.host and url.database and url.database != ":memory:":
        return url.set(drivername="sqlite", database=str(Path(url.database).expanduser().absolute()))
    raise Misconfigured("TURNKEEP_DATABASE_URL must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE.")


def make_engine(url: URL, *, create: bool = False, timeout: float | None = None) -> Engine:
    """Connections are in autocommit: a write begins its transaction with `info["begin"]`, and a read needs none."""
    options: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "hide_parameters": True, "pool_size": CONNECTIONS + 3}
    if url.drivername == "sqlite":
        _check_file(Path(str(url.database)), create)
        engine = create_engine(url, connect_args={"timeout": SQLITE_WAIT_SECONDS}, **options)
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    try:
        engine = create_engine(url, **options)
    except ImportError:
        raise Misconfigured("PostgreSQL needs its driver. Install turnkeep with the extra `postgres`.") from None
    from turnkeep.store import postgres

    postgres.check_options(url.query)
    if timeout:
        event.listen(engine, "do_connect", partial(postgres.connect, timeout))
    event.listen(engine, "connect", postgres.prepare)
    event.listen(engine, "handle_error", postgres.leave_if_read_only)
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


def _prepare_sqlite(connection: sqlite3.Connection, record: ConnectionPoolEntry) -> None:
    record.info["begin"] = "BEGIN IMMEDIATE"
    try:
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        connection.close()
        raise Misconfigured("The file in TURNKEEP_DATABASE_URL is not a database, or is damaged. Check it.") from None
