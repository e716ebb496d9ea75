"""Whoever can reach Temporal, but has no key, can neither change a chat or a list nor stall it."""

import asyncio
import random

import msgspec
import pytest
from sqlalchemy import select
from temporalio.api.common.v1 import Header, Payload, Payloads
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause

from tests.bad_input.junk import ODD_METADATA, Junk, payloads_in
from tests.system import answer, running, said
from turnkeep.core import wire
from turnkeep.core.commands import Rename
from turnkeep.store import tables
from turnkeep.workflows import chat_list

MESSAGES, AT_ONCE = 1000, 8


async def stored(system):
    """All but the tables that a running process keeps writing by itself."""
    kept = [table for table in tables.metadata.sorted_tables if table.name not in ("wakeups", "workers", "stamps")]
    read = system.chats.backend.store.read
    return await read(lambda tx: {table.name: {tuple(row) for row in tx.all(select(table))} for table in kept})


async def list_workflow_of(system, person):
    members, tenants = tables.members.c, tables.tenants.c
    query = select(members.id).where(
        members.name == person.actor.name, members.tenant_id == tenants.id, tenants.name == person.actor.tenant
    )
    return wire.list_workflow(await system.chats.backend.store.read(lambda tx: tx.scalar(query)))


async def events_of(system, *workflow_ids):
    return [event for each in workflow_ids for run in await system.runs(each) for event in run.events]


def sealed_in(events):
    """Each sealed payload, with the name that it was sent under, if any."""
    return [
        (
            event.workflow_execution_signaled_event_attributes.signal_name
            or event.workflow_execution_update_accepted_event_attributes.accepted_request.input.name,
            payload,
        )
        for event in events
        for payload in payloads_in(event)
        if payload.metadata.get("encoding", b"").startswith(b"binary/turnkeep")
    ]


def worker_failures(events):
    failures = (event.workflow_task_failed_event_attributes for event in events)
    harmless = Cause.WORKFLOW_TASK_FAILED_CAUSE_UNSPECIFIED, Cause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND
    return [Cause.Name(failure.cause) for failure in failures if failure.cause not in harmless]


@pytest.mark.slow
async def test_a_thousand_bad_messages_change_nothing_and_stall_nothing(settings_on):
    settings = settings_on("sqlite")
    async with running(settings) as system:
        acme = await system.tenant()
        kim = acme.as_person("kim")
        chat, other = await said(kim, "One"), await said(kim, "x" * 70_000)
        await answer(kim.by_signal.chat(chat.id).send("Two"))
        for step in (chat.rename("Old"), chat.share(person="lee"), chat.archive(), chat.remove(), other.pin()):
            await step
            await kim.list()
        for step in (chat.rename("New"), chat.unshare(person="lee"), chat.unarchive(), chat.mark_read(), other.unpin()):
            await step
        await acme.as_person("lee").list()  # publishes the last pending rows
        listed = await kim.list()
        targets = [wire.chat_workflow(chat.id), wire.chat_workflow(other.id), await list_workflow_of(system, kim)]
        real, before = sealed_in(await events_of(system, *targets)), await stored(system)
        forged = msgspec.json.encode(Rename(id="forged", chat=chat.id, actor=kim.actor, title="Forged"))
        junk, pick = Junk(system.temporal, real, forged), random.Random(7)
        ways = [junk.signal] * 6 + [junk.update, junk.query]
        replays = [
            (junk.signal, to, name, Payloads(payloads=[p]), Header()) for name, p in real if name for to in targets
        ]
        messages = iter(
            [*((pick.choice(ways), pick.choice(targets), *junk.message()) for _ in range(MESSAGES)), *replays]
        )

        async def send_some():
            for send, *message in messages:
                await send(*message)

        async with asyncio.timeout(120):
            await asyncio.gather(*(send_some() for _ in range(AT_ONCE)))
        for each in (chat, other):
            await system.chats.backend.dispatcher.wake(each.id)
        assert await kim.list() == listed
        assert await stored(system) == before

    async with running(settings) as system:
        kim = system.chats.tenant(acme.name).as_person("kim")
        assert await kim.list() == listed
        for each in (chat, other):
            await system.chats.backend.dispatcher.wake(each.id)
        assert await stored(system) == before
        for each in (chat, other):
            assert await answer(kim.chat(each.id).send("Still there?")) == "Echo: Still there?"
        assert [row.id for row in (await kim.list()).rows] == [other.id, chat.id]
        events = await events_of(system, *targets)
        assert sum(event.HasField("workflow_execution_signaled_event_attributes") for event in events) > 600
        assert worker_failures(events) == []


async def test_a_chat_and_a_list_that_were_started_with_junk_work(sqlite_system):
    system = sqlite_system
    kim = (await system.tenant()).as_person("kim")
    chat = await said(kim)
    listed, junk = await kim.list(), Junk(system.temporal, [], b"")
    kinds = {wire.chat_workflow(chat.id): wire.CONVERSATION, await list_workflow_of(system, kim): wire.CHAT_LIST}
    odd = [Payload(metadata=metadata, data=b"\x02{") for metadata in ODD_METADATA]
    fields = {f"field{number}": payload for number, payload in enumerate(odd)}
    real = [payload for _, payload in sealed_in(await events_of(system, *kinds))]

    for arguments in (odd, odd[-1:], real[:1], real[-1:]):
        for workflow_id, kind in kinds.items():
            await junk.restart(workflow_id, kind, system.settings.task_queue, arguments, fields)
        await system.chats.backend.dispatcher.wake(chat.id)
        assert await kim.list() == listed
    assert await answer(chat.send("Again")) == "Echo: Again"
    assert worker_failures(await events_of(system, *kinds)) == []


async def test_a_list_that_is_started_with_its_own_old_state_shows_the_newer_chats(sqlite_system):
    system = sqlite_system
    kim = (await system.tenant()).as_person("kim")
    old, workflow_id = await said(kim), await list_workflow_of(system, kim)
    await kim.list()
    for _ in range(chat_list.RUN_SIGNALS):  # enough for it to continue as new
        await system.temporal.get_workflow_handle(workflow_id).signal(wire.ROWS_SIGNAL)
    await kim.list()
    state = (await system.runs(workflow_id))[-1].events[0].workflow_execution_started_event_attributes.input.payloads
    assert state
    new = await said(kim)
    await kim.list()

    await Junk(system.temporal, [], b"").restart(workflow_id, wire.CHAT_LIST, system.settings.task_queue, state, {})
    assert [row.id for row in (await kim.list()).rows] == [new.id, old.id]


async def test_an_unsealed_update_stays_out_of_the_history_under_any_name(sqlite_system):
    system = sqlite_system
    chat = await said((await system.tenant()).as_person("kim"))
    workflow_id, plain = wire.chat_workflow(chat.id), Payload(metadata={"encoding": b"json/plain"}, data=b'"a secret"')
    for name in ("turn", "wake", "nonsense"):
        answered = await Junk(system.temporal, [], b"").update(workflow_id, name, Payloads(payloads=[plain]), Header())
        assert answered.outcome.HasField("failure")
    assert not any(b"a secret" in event.SerializeToString() for event in await events_of(system, workflow_id))
