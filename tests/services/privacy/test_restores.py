"""A database that goes back to a backup, while Temporal goes on."""

import time
from dataclasses import replace
from datetime import timedelta

import psycopg
import pytest
from sqlalchemy import select
from temporalio.client import WorkflowExecutionStatus

from tests import backups
from tests.scripted import Script
from tests.system import answer, eventually, running, said, unique
from turnkeep import Chats, NotFound, OnHold, Unavailable
from turnkeep.core.wire import Snapshot
from turnkeep.local.processes import LOOPBACK, free_port
from turnkeep.services.access import tokens
from turnkeep.services.privacy import format_1
from turnkeep.services.privacy import ledger as stored_ledger
from turnkeep.store import stamps, tables
from turnkeep.transport import ledger
from turnkeep.transport.runs import Runs

back_up = backups.back_up
on_sqlite = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def settings(new_settings):
    return new_settings()


async def held(tenant):
    return {(hold.scope, hold.target) for hold in (await tenant.holds()).rows}


async def is_recovered(chats):
    return not (await chats.backend.store.read(stamps.read)).recovery


@pytest.mark.slow
async def test_erasures_and_holds_are_applied_again_before_a_client_reads_and_with_no_worker(settings, back_up):
    async with running(settings) as system:
        acme = await system.tenant()
        kim, lee = acme.as_person("kim"), acme.as_person("lee")
        about, alone, owned = await said(kim, data_subject="gone"), await said(kim, "Secret"), await said(lee)
        kept, freed = await said(kim, data_subject="kept"), await said(kim)
        await (forked := await alone.fork("Own words")).result()
        await acme.hold(chat=freed.id)
        await acme.hold(chat=alone.id)
        restore = back_up()
        await acme.release(chat=freed.id)
        await acme.release(chat=alone.id)
        targets = {"subject": "gone"}, {"chat": alone.id}, {"owner": "lee"}
        receipts = [await acme.erase(**target) for target in targets]
        await acme.hold(subject="kept")
        await acme.hold(subject="unknown to the backup")
    restore()

    async with Chats.connect(settings) as chats:
        acme = chats.tenant(acme.name)
        kim = acme.as_person("kim")
        for reader, chat in (("kim", about), ("kim", alone), ("lee", owned)):
            with pytest.raises(NotFound):
                await acme.as_person(reader).chat(chat.id).read()
        assert [turn.message for turn in (await kim.chat(forked.chat_id).read()).turns] == ["Own words"]
        again = [await acme.erasure(receipt.id) for receipt in receipts]
        assert [(each.erased_at, each.counts) for each in again] == [(each.erased_at, each.counts) for each in receipts]
        assert [each.via for each in (await acme.audit(event="erasure")).rows] == ["restore"] * 3
        assert len(holds := await held(acme)) == 2 and ("subject", "kept") in holds
        for target in ({"chat": kept.id}, {"subject": "unknown to the backup"}):
            with pytest.raises(OnHold):
                await acme.erase(**target)
        await acme.erase(chat=freed.id)
        keys = select(tables.keys.c.wrapped).where(tables.keys.c.id.in_([about.id, alone.id, owned.id]))
        assert await chats.backend.store.read(lambda tx: tx.scalars(keys)) == [None] * 3


async def test_removed_members_and_revoked_tokens_stay_so(settings, back_up):
    async with Chats.connect(settings) as chats:
        await (acme := chats.tenant("acme")).configure()
        await acme.put_person("kim", teams=["billing", "sales"])
        await acme.put_service("app")
        await acme.sign_in("barred")
        revoked, kept, of_app = [
            await acme.create_token(**who) for who in [{"person": "kim"}] * 2 + [{"service": "app"}]
        ]
        restore = back_up()
        for newer in ("newer and barred", "newer"):
            await acme.sign_in(newer)
        await acme.remove_person("barred")
        await acme.remove_person("newer and barred")
        await acme.remove_team("billing")
        await acme.remove_service("app")
        await acme.revoke_token((await acme.create_token(person="kim")).id)
        await acme.revoke_token(revoked.id)
    restore()

    async with Chats.connect(settings) as chats:
        acme, store = chats.tenant("acme"), chats.backend.store
        holders = [await store.read(tokens.holder, each.secret, "http") for each in (revoked, kept, of_app)]
        assert [holder and holder.name for holder in holders] == [None, "kim", None]
        for name in ("barred", "newer and barred"):
            with pytest.raises(NotFound):
                await acme.sign_in(name)
        await acme.sign_in("newer")
        assert [(each.name, each.teams) for each in (await acme.people()).rows] == [("kim", ["sales"]), ("newer", [])]
        assert (await acme.services()).rows == []
        again = sorted(each.event for each in (await acme.audit()).rows if each.via == "restore")
        assert again == ["member.removed", "member.removed", "team.removed", "token.revoked"]
        assert "barred" not in str(await store.read(lambda tx: tx.all(select(tables.ledger))))


@pytest.mark.slow
async def test_what_was_erased_and_held_before_there_was_a_ledger_outlasts_a_restore_too(
    settings, back_up, monkeypatch
):
    monkeypatch.setattr(format_1, "_KEYS_AN_ENTRY", 2)
    with monkeypatch.context() as in_format_1:
        in_format_1.setattr(stored_ledger, "add", lambda tx, entry: False)
        async with running(settings) as system:
            acme = await system.tenant()
            kim, lee = acme.as_person("kim"), acme.as_person("lee")
            about, alone, owned = await said(kim, data_subject="gone"), await said(kim, "Secret"), await said(lee)
            kept, freed = await said(kim, data_subject="kept"), await said(kim)
            await (forked := await alone.fork("Own words")).result()
            await acme.hold(chat=freed.id)
            restore = back_up()
            await acme.remove_person("olga")
            await acme.release(chat=freed.id)
            await acme.rotate_key(subject="kept")
            for target in ({"subject": "gone"}, {"chat": alone.id}, {"owner": "lee"}):
                await acme.erase(**target)
            await acme.hold(subject="kept")
            await system.chats.backend.store.write(lambda tx: tx.delete(tables.stamps, name="stamp"))
    async with Chats.connect(settings) as chats:  # the first process after the upgrade
        await chats.tenant(acme.name).holds()
    restore()

    async with Chats.connect(settings) as chats:
        acme = chats.tenant(acme.name)
        kim = acme.as_person("kim")
        for reader, chat in (("kim", about), ("kim", alone), ("lee", owned)):
            with pytest.raises(NotFound):
                await acme.as_person(reader).chat(chat.id).read()
        with pytest.raises(NotFound, match="no such data subject"):
            await acme.erase(subject="gone")
        assert [turn.message for turn in (await kim.chat(forked.chat_id).read()).turns] == ["Own words"]
        assert [len((await kim.chat(chat.id).read()).turns) for chat in (kept, freed)] == [1, 1]
        assert await held(acme) == {("subject", "kept")}
        assert [each.name for each in (await acme.people()).rows] == ["ada", "kim", "lee"]


@on_sqlite
async def test_erasing_what_the_backup_lacks_holds_nothing_up(settings, back_up):
    async with running(settings) as system:
        acme = await system.tenant(deleters="everyone")
        older = await said(kim := acme.as_person("kim"), "Kept")
        restore = back_up()
        newer = await said(kim, data_subject="new")
        for chat in (older, newer):
            await (turn := await chat.send("Secret")).result()
            await turn.delete()
        await (forked := await older.fork("Aside")).result()
        await acme.hold(chat=newer.id)
        await acme.release(chat=newer.id)
        await acme.put_person("max")
        await said(acme.as_person("max"))
        for target in ({"subject": "new"}, {"chat": forked.chat_id}, {"owner": "max"}):
            await acme.erase(**target)
    restore()
    async with Chats.connect(settings) as chats:
        page = await chats.tenant(acme.name).as_person("kim").chat(older.id).read()
        assert [turn.message for turn in page.turns] == ["Kept"]
        assert len((await chats.tenant(acme.name).erasures()).rows) == 5


@pytest.mark.parametrize("change", ["DROP COLUMN webhooks", "RENAME TO earlier"])
async def test_an_earlier_schema_under_a_running_process_is_named_as_the_cause(settings, database, change):
    async with Chats.connect(settings) as chats:
        await chats.tenant("acme").configure()
        table = "tenants" if database == "sqlite" else "turnkeep.tenants"
        await chats.backend.store.write(lambda tx: tx.connection.exec_driver_sql(f"ALTER TABLE {table} {change}"))
        with pytest.raises(Unavailable, match="Run `turnkeep migrate`"):
            await chats.tenant("acme").holds()


@on_sqlite
async def test_what_a_person_deleted_stays_deleted(settings, back_up):
    async with running(settings) as system:
        acme = await system.tenant(deleters="everyone")
        kim = acme.as_person("kim")
        chat, whole = await said(kim, "Kept"), await said(kim)
        await (secret := await chat.send("Secret", turn_id="with a space")).result()
        restore = back_up()
        await (newer := await chat.regenerate(secret.id)).result()
        await newer.delete()
        await whole.delete()
    restore()
    async with Chats.connect(settings) as chats:
        kim = chats.tenant(acme.name).as_person("kim")
        assert [turn.message for turn in (await kim.chat(chat.id).read()).turns] == ["Kept"]
        with pytest.raises(NotFound):
            await kim.chat(whole.id).read()


async def test_lists_and_running_turns_recover_by_themselves(settings, back_up):
    async with running(settings) as system:
        acme = await system.tenant()
        kim = acme.as_person("kim")
        archived, busy = await said(kim), await said(kim)
        turn = await busy.send("hold gate")
        await system.script.reached("gate")
        restore = back_up()
        system.script.open("gate")
        await turn.result()
        await archived.archive()
        lost = await said(kim)
        assert [row.id for row in (await kim.list()).rows] == [lost.id, busy.id]
    restore()

    (script := Script()).open("gate")
    async with running(settings, script=script) as system:
        kim = system.chats.tenant(acme.name).as_person("kim")
        assert [row.id for row in (await kim.list()).rows] == [busy.id, archived.id]
        assert (await kim.chat(busy.id).turn(turn.id).result()).answer == "Thinking and done"
        await eventually(lambda: is_recovered(system.chats))
        assert (await system.workflow(lost.id).describe()).status == WorkflowExecutionStatus.TERMINATED
        assert await answer(kim.chat(archived.id).send("Again")) == "Echo: Again"
        assert [row.id for row in (await kim.list()).rows] == [archived.id, busy.id]


@on_sqlite
async def test_a_workflow_that_runs_a_turn_which_the_backup_lacks_comes_to_rest(settings, back_up):
    async with running(settings) as system:
        chat = await said((await system.tenant()).as_person("kim"))
        restore = back_up()
        await chat.send("hold gate")
        await system.script.reached("gate")
        restore()

        async def is_idle():
            return (await system.workflow(chat.id).query("facts", result_type=Snapshot)).state == "done"

        await eventually(is_idle)
        assert await answer(chat.send("Again")) == "Echo: Again"


@pytest.mark.parametrize("database", ["postgres"])
async def test_a_process_that_loses_its_connections_checks_before_it_goes_on(settings, back_up):
    async with running(settings) as system:
        acme = await system.tenant()
        chat = await said(acme.as_person("kim"))
        restore = back_up()
        await acme.erase(chat=chat.id)
        with psycopg.connect(settings.database_url) as dba:
            others = "datname = current_database() AND pid != pg_backend_pid()"
            dba.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        restore()
        with pytest.raises(NotFound):
            await chat.read()


@on_sqlite
async def test_with_temporal_down_a_restored_database_is_not_served_and_any_other_is(settings, back_up):
    cut_off = replace(settings, temporal={"TEMPORAL_ADDRESS": f"{LOOPBACK}:{free_port()}"})
    async with Chats.connect(settings) as chats:
        await chats.tenant("acme").configure()
        restore = back_up()
    async with Chats.connect(cut_off) as chats:
        await chats.tenant("acme").hold(tenant=True)
    async with Chats.connect(settings) as chats:
        await chats.sweep()  # it copies the hold
    restore()
    async with Chats.connect(cut_off) as chats:
        with pytest.raises(Unavailable, match="restored"):
            await chats.tenant("acme").holds()
    async with Chats.connect(settings) as chats:
        assert await held(chats.tenant("acme")) == {("tenant", "acme")}


@on_sqlite
async def test_a_sweep_rebuilds_the_pages_that_temporal_has_lost(settings, back_up, monkeypatch):
    monkeypatch.setattr(ledger, "PAGE_EVENTS", 3)
    async with Chats.connect(settings) as chats:
        acme, runs = chats.tenant("acme"), Runs(chats.backend.temporal, 30)
        await acme.configure()
        restore = back_up()
        for name in (names := [unique("subject") for _ in range(5)]):
            await acme.hold(subject=name)
        pages = [await chats.backend.ledger.workflow_id(page) for page in range(3)]
        for page in pages[::2]:
            await runs.end(page, "By hand.")
            await chats.backend.temporal.start_workflow("Ledger", id=page, task_queue="nobody")  # an empty run
        await chats.sweep()
        assert all([await runs.inputs(page) for page in pages])
    restore()
    async with Chats.connect(settings) as chats:
        for name in names:
            await chats.tenant("acme").release(subject=name)
        assert await held(chats.tenant("acme")) == set()


@on_sqlite
async def test_temporal_keeps_nothing_of_an_erased_subjects_name(system, acme):
    await acme.hold(subject="customer-7")
    subject = select(tables.holds.c.target_id).order_by(tables.holds.c.created_at.desc())
    backend = system.chats.backend
    its_tag = await backend.ledger.workflow_id(await backend.store.read(lambda tx: tx.scalar(subject)))
    assert await Runs(system.temporal, 30).is_open(its_tag)
    await acme.release(subject="customer-7")
    await acme.erase(subject="customer-7")

    async def is_gone():
        return not await Runs(system.temporal, 30).is_open(its_tag)

    await eventually(is_gone)


@pytest.mark.parametrize("database", ["postgres"])
async def test_a_sweep_on_a_host_whose_clock_is_fast_destroys_nothing(settings, monkeypatch):
    async with running(settings) as system:
        acme = await system.tenant(retention=timedelta(days=1))
        chat = await said(acme.as_person("kim"))
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + timedelta(days=2).total_seconds())
    async with Chats.connect(settings) as chats:
        assert (await chats.sweep()).turns == 0
        assert len((await chats.tenant(acme.name).as_person("kim").chat(chat.id).read()).turns) == 1
