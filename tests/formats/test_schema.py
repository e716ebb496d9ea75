"""The migrations make what store/tables.py describes, and its partial indexes serve their queries."""

import re
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import event

from tests.formats.recorded import restore
from turnkeep import Chats
from turnkeep.services.lists import outbox
from turnkeep.services.privacy import erasure
from turnkeep.store import tables
from turnkeep.store.engine import make_engine, parse_url
from turnkeep.store.schema import VERSION_TABLE, migrate

_CATALOG = {
    "sqlite": ["SELECT tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL AND type != 'trigger'"],
    "postgresql": [
        "SELECT table_name, column_name, data_type, is_nullable, column_default, collation_name "
        "FROM information_schema.columns WHERE table_schema = 'public'",
        "SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'public'",
        "SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid) FROM pg_constraint "
        "WHERE connamespace = 'public'::regnamespace",
    ],
}


@contextmanager
def connected(url):
    engine = make_engine(parse_url(url), create=True)
    with engine.connect() as connection:
        yield connection
    engine.dispose()


def described(url):
    """Each column, index and constraint in the database's own words, in any order."""
    with connected(url) as connection:
        rows = [row for query in _CATALOG[connection.dialect.name] for row in connection.exec_driver_sql(query)]
    return {
        (table, line.strip(" \t,").replace(f'"{table}"', table))  # SQLite quotes the name of a table that was copied
        for table, *facts in rows
        for line in " ".join(map(str, facts)).splitlines()
        if table != VERSION_TABLE
    }


def made_from_tables(url):
    with connected(url) as connection:
        tables.metadata.create_all(connection)
    return described(url)


def test_the_migrations_make_the_tables_on_either_database(request, database, tmp_path):
    if database == "sqlite":
        migrated, made = (f"sqlite:///{tmp_path}/{name}.db" for name in "ab")
    else:
        migrated, made = (request.getfixturevalue("postgres").create_database() for _ in "ab")
    migrate(migrated)
    assert described(migrated) == made_from_tables(made) != set()


def test_a_database_of_format_1_migrates_to_the_same_tables(tmp_path):
    migrate(url := restore(tmp_path / "old.db"))
    assert described(url) == made_from_tables(f"sqlite:///{tmp_path}/new.db"), "See Upgrades in docs/formats.md."


async def test_sqlite_takes_the_partial_indexes_though_values_are_bound(settings_on):
    async with Chats.connect(settings_on("sqlite")) as chats:
        acme, store = chats.tenant("acme"), chats.backend.store
        await acme.configure(retention=timedelta(days=1))
        plans = []

        @event.listens_for(store.engine, "before_cursor_execute")
        def explain(connection, cursor, statement, values, context, is_many):
            if not is_many:
                plans.extend(row[-1] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", values).fetchall())

        await chats.sweep()
        await acme.as_operator().requests()
        await store.read(lambda tx: (outbox.pending(tx, ""), erasure.chats_left(tx, "x", "")))
    used = set(re.findall(r"INDEX (\w+)", " ".join(plans)))
    wanted = "chats_running chats_reserved chats_renamed chats_by_erasure requests_open list_rows_pending"
    assert set(wanted.split()) - used == set()
