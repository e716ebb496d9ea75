"""PostgreSQL as it is met in production: read-only for a while, behind a pooler, and with callers who give up."""

import asyncio
import gc
from dataclasses import replace

import psycopg
import pytest
from sqlalchemy import make_url, text

from tests.servers import PGBOUNCER, transaction_pooler
from tests.system import eventually, unique
from turnkeep import Chats, Misconfigured, Unavailable
from turnkeep.local.processes import LOOPBACK
from turnkeep.store.database import open_store
from turnkeep.store.transaction import runs_on_loop

OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'turnkeep'"


@pytest.fixture
def settings(settings_on):
    return settings_on("postgres")


@pytest.fixture
def dba(settings):
    with psycopg.connect(settings.database_url, autocommit=True) as connection:
        yield connection


@runs_on_loop
def run_briefly(tx, *statements):
    return [tx.scalar(text(statement)) for statement in statements]


async def all_disconnected(dba):
    async def none_left():
        return not dba.execute(f"SELECT 1 {OURS}").fetchall()

    await eventually(none_left, 10)


async def test_a_read_only_database_is_an_outage_that_ends_with_a_failover(settings, dba):
    """A worker waits out an outage, where any other error would make it drop a command."""
    async with Chats.connect(settings) as chats:
        acme = chats.tenant("acme")
        # As with a standby, the connections that are made meanwhile stay read-only.
        dba.execute(f"ALTER DATABASE {dba.info.dbname} SET default_transaction_read_only = on")
        dba.execute(f"SELECT pg_terminate_backend(pid, 10000) {OURS}")
        with pytest.raises(Unavailable, match="read-only"):
            await acme.configure()
        dba.execute(f"ALTER DATABASE {dba.info.dbname} RESET default_transaction_read_only")
        await acme.configure()
        assert await chats.tenants() == ["acme"]


async def test_a_role_without_grants_is_told_so(settings, dba):
    dba.execute(f'CREATE ROLE "{(role := unique("role"))}" LOGIN')
    with pytest.raises(Misconfigured, match="permission denied"):
        async with Chats.connect(
            replace(settings, database_url=settings.database_url.replace("postgres@", f"{role}@"))
        ):
            pass


async def test_work_that_fails_after_its_caller_gave_up_is_not_logged(settings, dba, caplog):
    async with open_store(settings) as store:
        dba.execute("SELECT pg_advisory_lock(1)")
        call = asyncio.create_task(store.write(run_briefly, "SELECT pg_advisory_xact_lock(1)", "SELECT 1 / 0"))
        await asyncio.sleep(0)
        call.cancel()
        await asyncio.wait([call])
        dba.execute("SELECT pg_advisory_unlock(1)")
    del call
    gc.collect()
    assert "never retrieved" not in caplog.text


async def test_a_client_that_is_cancelled_as_it_closes_leaves_no_connection(settings, dba):
    async def use():
        async with Chats.connect(settings) as chats:
            kept.append(chats)
            asyncio.current_task().cancel()

    kept = []
    await asyncio.wait([asyncio.create_task(use())])
    await all_disconnected(dba)


async def test_waiting_on_a_closed_client_starts_nothing(settings):
    async with Chats.connect(settings) as chats:
        turn = chats.tenant("acme").as_person("kim").chat("00000000-0000-4000-8000-000000000000").turn("one")
    before = asyncio.all_tasks()
    with pytest.raises(Misconfigured, match="closed"):
        await turn.settled()
    assert asyncio.all_tasks() <= before


@pytest.mark.skipif(not PGBOUNCER, reason="needs pgbouncer")
async def test_behind_a_pooler_each_statement_is_the_callers_own_and_writes_keep_their_limits(settings, postgres):
    with transaction_pooler(postgres) as port:
        url = str(make_url(settings.database_url).set(port=port))
        async with open_store(replace(settings, database_url=url)) as store:
            for _ in range(10):  # the driver would name a statement after five runs
                found = await asyncio.gather(*(store.read(run_briefly, f"SELECT {n}") for n in range(4)))
                assert found == [[0], [1], [2], [3]]
            assert await store.write(run_briefly, "SHOW idle_in_transaction_session_timeout") == ["10s"]
            assert await store.read(run_briefly, "SHOW idle_in_transaction_session_timeout") == ["0"]


@pytest.mark.parametrize(
    "form", ["postgres:two%20words@{}/{}", "postgres@{}/{}?options=-c%20search_path%3Dpublic", "postgres@/{1}?host={0}"]
)
async def test_it_listens_for_wake_ups_whatever_form_the_url_has(settings, dba, form):
    async def listening():
        return dba.execute(f"SELECT 1 {OURS} AND query LIKE 'LISTEN %'").fetchall()

    url = "postgresql://" + form.format(f"{LOOPBACK}:{dba.info.port}", dba.info.dbname)
    async with open_store(replace(settings, database_url=url)) as store:
        with store.wakeups.watch("anything"):
            await eventually(listening, 10)
