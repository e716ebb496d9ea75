"""From a database URL to a connection pool."""

from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from turnkeep.core.refusals import Misconfigured
from turnkeep.store import sqlite
from turnkeep.store.pool import ENGINE_OPTIONS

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
    if url.drivername == "sqlite":
        return sqlite.make_engine(url, create)
    try:
        from turnkeep.store import postgres
    except ImportError:
        raise Misconfigured("PostgreSQL needs its driver. Install turnkeep with the extra `postgres`.") from None
    postgres.check_options(url.query)
    engine = create_engine(url, **ENGINE_OPTIONS)
    postgres.set_up(engine, timeout)
    return engine
