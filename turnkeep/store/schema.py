"""Bringing a database up to date, and checking that it is."""

from pathlib import Path

from sqlalchemy import column, inspect, select, table
from sqlalchemy.exc import DBAPIError

from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.store.engine import make_engine, parse_url
from turnkeep.store.transaction import Tx

REVISION = "0002"
VERSION_TABLE = "turnkeep_schema"

_MIGRATION_LOCK = 0x7475726E6B656570


def cause(error: DBAPIError) -> str:
    return str(error.orig).strip().partition("\n")[0]


def migrate(database_url: str) -> str:
    """Create the database's tables or bring them up to date, all or nothing. Returns the revision."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    engine = make_engine(parse_url(database_url), create=True)
    try:
        with engine.connect() as connection:
            is_sqlite = connection.dialect.name == "sqlite"
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE" if is_sqlite else f"BEGIN; SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            )
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
            command.upgrade(config, "head")
            connection.exec_driver_sql("COMMIT")
    except CommandError:
        raise Misconfigured("The database was migrated by a newer turnkeep. Upgrade this one.") from None
    except DBAPIError as error:
        raise Unavailable(f"The database could not be migrated, and is unchanged: {cause(error)}") from None
    finally:
        engine.dispose()
    return REVISION


def check(tx: Tx) -> None:
    has_schema = inspect(tx.connection).has_table(VERSION_TABLE)
    found = tx.scalar(select(column("version_num")).select_from(table(VERSION_TABLE))) if has_schema else None
    if found is None or found < REVISION:
        raise Misconfigured("The database's schema is missing or out of date. Run `turnkeep migrate`.")
    if found > REVISION:
        raise Misconfigured("The database was migrated by a newer turnkeep. Upgrade this one.")
