"""The migrations make what store/tables.py describes, and its partial indexes serve their queries."""

import re
from datetime import timedelta

from sqlalchemy import event

from tests.formats.recorded import FORMATS, connected
from turnkeep import Chats
from turnkeep.core.listing import Query
from turnkeep.services.lists import outbox, teams
from turnkeep.services.privacy import erasure
from turnkeep.store import tables
from turnkeep.store.schema import VERSION_TABLE, migrate

_CATALOG = {
    "sqlite": ["SELECT tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL AND type != 'trigger'"],
    "postgresql": [
        "SELECT table_name, column_name, data_type, is_nullable, column_default, collation_name "
        "FROM information_schema.columns WHERE table_schema = 'turnkeep'",
        "SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'turnkeep'",
        "SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid) FROM pg_constraint "
        "WHERE connamespace = 'turnkeep'::regnamespace",
    ],
}


def described(url):
    """Each column, index and constraint in the database's own words, in any order."""
    with connected(url) as connection:
        rows = [row for query in _CATALOG[connection.dialect.name] for row in connection.exec_driver_sql(query)]
    return {
        (table, line.strip(" \t,").replace(f'"{table}"', table))  # SQLite quotes the name of a table that was copied
        for table, *facts in rows
        for line in re.split(r"\n|(?<=[A-Z]), (?=[a-z])", " ".join(map(str, facts)))  # SQLite adds a column to a line
        if not table.endswith(VERSION_TABLE)
    }


def made_from_tables(url):
    with connected(url) as connection:
        if connection.dialect.name != "sqlite":
            connection.exec_driver_sql("CREATE SCHEMA turnkeep")
        tables.metadata.create_all(connection)
    return described(url)


def test_the_migrations_make_the_tables_from_nothing_and_from_each_format(empty_database):
    migrate(new := empty_database())
    assert described(new) == made_from_tables(empty_database()) != set()
    for stored in FORMATS:
        migrate(old := stored.restore(empty_database()))
        assert described(old) == described(new)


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
        for agent in (None, "support"):
            await store.read(lambda tx, agent=agent: teams.places(tx, "x", Query(1, agent=agent)))
        await store.read(lambda tx: (outbox.lists_after(tx, ""), erasure.chats_left(tx, "x", "")))
    used = set(re.findall(r"INDEX (\w+)", " ".join(plans)))
    wanted = "chats_running chats_reserved chats_renamed chats_by_erasure requests_open list_rows_pending"
    assert {"chats_to_index", "list_rows_by_activity", "list_rows_by_agent", *wanted.split()} - used == set()
