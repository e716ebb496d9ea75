"""Bringing a database up to date, and checking that it is."""

from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table
from sqlalchemy.exc import DBAPIError

from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.store import postgres_schema
from turnkeep.store.engine import make_engine, parse_url
from turnkeep.store.transaction import Tx

REVISION = "0002"
VERSION_TABLE = "turnkeep_schema"
OUTDATED = "The database's schema is missing or out of date. Run `turnkeep migrate`."

_MIGRATION_LOCK = 0x7475726E6B656570


def cause(error: DBAPIError) -> str:
    return str(error.orig).strip().partition("\n")[0]


def migrate(database_url: str) -> str:
    """Create the database's tables or bring them up to date, all or nothing. Returns the revision."""
    engine = make_engine(parse_url(database_url), create=True)
    try:
        with engine.connect() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"BEGIN; SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
                postgres_schema.enter(connection, VERSION_TABLE)
            if not _is_current(connection):
                upgrade(connection, REVISION)
            connection.exec_driver_sql("COMMIT")
    except DBAPIError as error:
        raise Unavailable(f"The database could not be migrated, and is unchanged: {cause(error)}") from None
    finally:
        engine.dispose()
    return REVISION


def upgrade(connection: Connection, revision: str) -> None:
    """On PostgreSQL, the tables go where the connection's search path leads."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection.execution_options(schema_translate_map=None)})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, revision)


def check(tx: Tx) -> None:
    if not _is_current(tx.connection):
        raise Misconfigured(OUTDATED)


def _is_current(connection: Connection) -> bool:
    """The next revision counts too: a migration leaves the release before it able to run."""
    schema = None if connection.dialect.name == "sqlite" else postgres_schema.SCHEMA
    if not inspect(connection).has_table(VERSION_TABLE, schema):
        return False
    found = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE, schema=schema))) or ""
    if found > f"{int(REVISION) + 1:04}":
        raise Misconfigured("The database was migrated by a newer turnkeep. Upgrade this one.")
    return found >= REVISION
