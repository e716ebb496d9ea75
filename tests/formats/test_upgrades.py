"""Where the tables go on PostgreSQL, and what a migration leaves for the release before it."""

import psycopg
import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import Column, Text, inspect, make_url, select

from tests.formats.recorded import FORMAT_1, ROOT_KEY, connected
from tests.servers import PGBOUNCER, transaction_pooler
from tests.system import answer, running, said, unique
from turnkeep import Chats, Misconfigured
from turnkeep.store import tables
from turnkeep.store.postgres_schema import SCHEMA
from turnkeep.store.schema import REVISION, VERSION_TABLE, migrate, upgrade

IN_PUBLIC = """
    SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace
    UNION SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
"""


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.skipif(not PGBOUNCER, reason="needs pgbouncer")
async def test_it_runs_behind_a_pooler_beside_an_apps_own_table_and_puts_nothing_in_public(settings_on, postgres):
    url = postgres.create_database()
    sql(url, "CREATE TABLE members (name text); INSERT INTO members VALUES ('theirs')")
    with transaction_pooler(postgres) as port:
        migrate(pooled := str(make_url(url).set(port=port)))
        async with running(settings_on("sqlite", database_url=pooled)) as system:
            chat = await said((await system.tenant()).as_person("kim"))
            assert await answer(chat.send("Again"))
        assert sql(pooled, "SELECT * FROM members") == [("theirs",)]  # on the session that turnkeep used
    assert sql(url, IN_PUBLIC) == [("members",)]


def test_format_1s_tables_are_moved_and_its_audit_log_stays_append_only(postgres):
    url = FORMAT_1.restore(postgres.create_database())
    assert ("members",) in sql(url, IN_PUBLIC)
    assert migrate(url) == migrate(url)
    assert sql(url, IN_PUBLIC) == []
    with pytest.raises(psycopg.errors.RaiseException):
        sql(url, "DELETE FROM turnkeep.audit")


async def test_format_1_is_refused_until_it_is_migrated(settings_on, postgres):
    with pytest.raises(Misconfigured, match="turnkeep migrate"):
        async with Chats.connect(
            settings_on("sqlite", database_url=FORMAT_1.restore(postgres.create_database()), root_key=ROOT_KEY)
        ):
            pass


async def test_format_1s_erasures_and_holds_reach_temporal_at_the_first_use(settings_on, tmp_path):
    migrate(url := FORMAT_1.restore(f"sqlite:///{tmp_path}/turnkeep.db"))
    facts = FORMAT_1.load("facts.json")
    async with Chats.connect(settings_on("sqlite", database_url=url, root_key=ROOT_KEY)) as chats:
        await chats.tenant(facts["tenant"]).holds()
        entries = await chats.backend.store.read(lambda tx: tx.all(select(tables.ledger).order_by(tables.ledger.c.at)))
    assert [(each.kind, each.scope) for each in entries] == [
        ("hold", "subject"),
        ("hold", "tenant"),
        ("erasure", "keys"),
    ]
    assert facts["erased"] in entries[-1].targets and all(each.run_id for each in entries)


def test_a_second_deployment_in_one_database_is_not_mistaken_for_the_first(postgres):
    migrate(url := postgres.create_database())
    with pytest.raises(Misconfigured, match="both hold a deployment"):
        migrate(FORMAT_1.restore(url))


def test_a_user_who_may_not_create_schemas_is_told_what_to_ask_for(postgres):
    url, role = postgres.create_database(), unique("role")
    sql(url, f'CREATE ROLE "{role}" LOGIN')
    with pytest.raises(Misconfigured, match="CREATE SCHEMA turnkeep AUTHORIZATION"):
        migrate(theirs := url.replace("postgres@", f"{role}@"))
    sql(url, f'CREATE SCHEMA turnkeep AUTHORIZATION "{role}"')
    assert migrate(theirs) == REVISION


def migrate_on(url, steps):
    """As later releases would."""
    with connected(url) as connection:
        if connection.dialect.name != "sqlite":
            connection.exec_driver_sql(f"SET search_path = {SCHEMA}")
        connection.exec_driver_sql(f"ALTER TABLE chats ADD COLUMN later_{steps} TEXT")
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '{int(REVISION) + steps:04}'")


async def test_this_release_runs_and_starts_on_the_next_schema_and_on_no_later_one(new_settings):
    settings = new_settings()
    async with running(settings) as system:
        chat = await said(kim := (await system.tenant()).as_person("kim"))
        migrate_on(settings.database_url, 1)
        assert await answer(chat.send("During the deploy"))
    migrate(settings.database_url)  # as the start script of a release that is rolled back to would
    async with Chats.connect(settings) as chats:
        assert len((await chats.tenant(kim.actor.tenant).as_person("kim").chat(chat.id).read()).turns) == 2
    migrate_on(settings.database_url, 2)
    with pytest.raises(Misconfigured, match="newer turnkeep"):
        migrate(settings.database_url)
    with pytest.raises(Misconfigured, match="newer turnkeep"):
        async with Chats.connect(settings):
            pass


def shape(connection):
    """Each table's columns, and the rules that can turn a write down."""
    found = inspect(connection)
    return {
        table: (
            {each["name"]: (str(each["type"]), each["nullable"], each["default"]) for each in found.get_columns(table)},
            {
                tuple(found.get_pk_constraint(table)["constrained_columns"]),
                *(tuple(each["column_names"]) for each in found.get_indexes(table) if each["unique"]),
                *(tuple(each["column_names"]) for each in found.get_unique_constraints(table)),
                *(tuple(each["constrained_columns"]) for each in found.get_foreign_keys(table)),
                *(each["sqltext"] for each in found.get_check_constraints(table)),
            },
        )
        for table in found.get_table_names()
    }


def breaks(before, after):
    """What code that was written for one shape would trip over in the other."""
    for table, (columns, rules) in before.items():
        new_columns, new_rules = after.get(table, ({}, rules))
        yield from (f"{table}.{name} changed" for name in columns if columns[name] != new_columns.get(name))
        for name, (_, nullable, default) in new_columns.items():
            if name not in columns and not nullable and default is None:
                yield f"{table}.{name} is required"
        yield from (f"{table} has another rule on {rule}" for rule in rules ^ new_rules)


def test_every_migration_after_format_2_leaves_the_release_before_it_able_to_run(tmp_path):
    with connected(f"sqlite:///{tmp_path}/turnkeep.db") as connection:
        upgrade(connection, "0002")
        for number in range(3, int(REVISION) + 1):
            before = shape(connection)
            upgrade(connection, f"{number:04}")
            assert list(breaks(before, shape(connection))) == [], "See Upgrades in docs/formats.md."

        before, op = shape(connection), Operations(MigrationContext.configure(connection))
        op.create_table("notes", Column("id", Text, primary_key=True))
        op.add_column("chats", Column("colour", Text, nullable=False, server_default=""))
        op.create_index("chats_by_colour", "chats", ["colour"])
        assert list(breaks(before, shape(connection))) == []
        op.drop_column("holds", "scope")
        op.create_index("one_chat_an_agent", "chats", ["agent"], unique=True)
        with op.batch_alter_table("pins", recreate="always") as pins:
            pins.add_column(Column("weight", Text, nullable=False))
        assert sorted(breaks(before, shape(connection))) == [
            "chats has another rule on ('agent',)",
            "holds.scope changed",
            "pins.weight is required",
        ]
