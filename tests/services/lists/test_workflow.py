"""What happens to the workflow behind a list, and what it gives away."""

import asyncio

import pytest
from sqlalchemy import delete
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from chaos.workflows import reset
from tests.services.access.helpers import list_workflow, listed
from tests.services.lists.seed import seed_chats
from tests.system import System, answer, eventually, running, said
from turnkeep import Chats, Unavailable
from turnkeep.core import wire
from turnkeep.core.listing import Query, RowBatch
from turnkeep.services.lists import outbox
from turnkeep.store import tables
from turnkeep.transport.connection import with_retries
from turnkeep.worker import App
from turnkeep.workflows import chat_list


@pytest.fixture(scope="module")
async def system(settings_on):
    """Only list calls publish rows here, so that signals can be counted."""
    async with running(settings_on("sqlite", sweep_seconds=86400)) as started:
        yield started


async def signals_in_run(workflow):
    events = (await workflow.fetch_history()).events
    return sum(event.HasField("workflow_execution_signaled_event_attributes") for event in events)


async def signal_until(workflow, signals):
    """Send empty batches until the latest run holds this many: none, once it has continued as new."""
    while await signals_in_run(workflow) != signals:
        await workflow.signal(wire.ROWS_SIGNAL, RowBatch())
        await with_retries(lambda: workflow.query(wire.PAGE_QUERY, Query(1)), 30)


async def test_a_terminated_list_is_rebuilt_with_its_marks(system, acme, kim):
    first, second, third = (chat.id for chat in await seed_chats(system.chats, acme, "kim", 3))
    await kim.chat(third).pin()
    await kim.chat(second).archive()
    assert await listed(kim) == [third, first]
    workflow = await list_workflow(system, acme, "kim")
    await workflow.terminate()
    assert await listed(kim) == [third, first]

    await workflow.terminate()
    newest = await said(kim)  # its row starts a workflow that knows of nothing else
    assert await listed(kim) == [third, newest.id, first]
    assert await listed(kim, archived=True) == [second]


async def test_a_deleted_list_is_rebuilt_once_for_all_who_ask(system, acme, kim):
    [chat] = await seed_chats(system.chats, acme, "kim", 1)
    await listed(kim)
    workflow = await list_workflow(system, acme, "kim")
    await system.temporal.workflow_service.delete_workflow_execution(
        DeleteWorkflowExecutionRequest(
            namespace=system.temporal.namespace, workflow_execution=WorkflowExecution(workflow_id=workflow.id)
        ),
        retry=True,
    )

    async def is_closed():
        try:
            return (await workflow.describe()).close_time
        except RPCError:
            return True

    await eventually(is_closed)
    assert await asyncio.gather(*(listed(kim) for _ in range(5))) == [[chat.id]] * 5
    assert await signals_in_run(workflow) == 1


async def test_a_caller_who_hears_late_that_a_list_was_lost_does_not_rebuild_it_again(system, acme, kim, monkeypatch):
    [chat] = await seed_chats(system.chats, acme, "kim", 1)
    assert await listed(kim) == [chat.id]
    workflow = await list_workflow(system, acme, "kim")
    await workflow.terminate()
    feed, rebuilt_meanwhile = system.chats.backend.lists, []
    query = feed._query

    async def slow_query(*args):
        found = await query(*args)
        monkeypatch.undo()
        rebuilt_meanwhile.extend(await listed(kim))
        return found

    monkeypatch.setattr(feed, "_query", slow_query)
    assert await listed(kim) == rebuilt_meanwhile == [chat.id]
    assert await signals_in_run(workflow) == 1


async def test_a_late_signal_from_before_continue_as_new_brings_no_removed_chat_back(system, acme, kim):
    [chat] = await seed_chats(system.chats, acme, "kim", 1)
    workflow = await list_workflow(system, acme, "kim")
    late = await system.chats.backend.store.read(outbox.all_of, workflow.id.removeprefix(wire.LIST_PREFIX), "")
    await kim.chat(chat.id).remove()
    assert await listed(kim) == []
    await signal_until(workflow, 0)
    await workflow.signal(wire.ROWS_SIGNAL, RowBatch(late))
    assert await listed(kim) == []


@pytest.mark.parametrize("run", ["first", "continued"])
@pytest.mark.parametrize("place", [0.0, 0.9])
async def test_a_list_that_is_reset_to_any_task_loses_no_mark(system, acme, kim, run, place):
    first, second = (chat.id for chat in await seed_chats(system.chats, acme, "kim", 2))
    workflow = await list_workflow(system, acme, "kim")
    await system.chats.backend.lists.rebuild(workflow.id.removeprefix(wire.LIST_PREFIX))
    assert await listed(kim) == [first, second]

    async def has_had_a_task():
        events = (await workflow.fetch_history()).events
        return any(event.HasField("workflow_task_completed_event_attributes") for event in events)

    if run == "continued":
        await signal_until(workflow, 0)
        await eventually(has_had_a_task)  # one with no signal in it
    await kim.chat(second).pin()
    assert await listed(kim) == [second, first]
    assert await reset(system.temporal, workflow.id, place, reapply=False)
    assert await listed(kim) == [second, first]


@pytest.mark.slow
async def test_the_sweep_publishes_rows_that_nobody_has_asked_for(sqlite_system):
    kim = (acme := await sqlite_system.tenant()).as_person("kim")
    assert await listed(kim) == []
    chat, workflow = await said(kim), await list_workflow(sqlite_system, acme, "kim")
    await sqlite_system.chats.sweep()

    async def is_published():
        return chat.id.encode() in (await workflow.query(wire.PAGE_QUERY, Query(20))).payload.data

    await eventually(is_published)


async def test_a_turn_in_a_teams_chat_does_not_signal_each_member_who_has_read_it(system, acme, kim, lee):
    await acme.put_person("lee", content=True, teams=["desk"])
    chat = await said(kim)
    await chat.share(team="desk")
    await lee.chat(chat.id).mark_read()
    assert not (await lee.list()).rows[0].unread
    workflow = await list_workflow(system, acme, "lee")
    before = await signals_in_run(workflow)
    await answer(chat.send("More"))
    assert (await lee.list()).rows[0].unread
    assert await signals_in_run(workflow) == before


async def test_temporal_does_not_tell_whose_a_chat_or_a_list_is(system, acme):
    await acme.put_person("rumpelstiltskin", content=True)
    person = acme.as_person("rumpelstiltskin")
    chat = await said(person)
    assert await listed(person) == [chat.id]
    workflows = await list_workflow(system, acme, "rumpelstiltskin"), system.workflow(chat.id)
    of_list, of_chat = [
        b"".join(event.SerializeToString() for run in await system.runs(workflow.id) for event in run.events)
        for workflow in workflows
    ]
    assert b"rumpelstiltskin" not in of_list + of_chat
    assert chat.id.encode() not in of_list
    assert workflows[0].id.removeprefix(wire.LIST_PREFIX).encode() not in of_chat


@pytest.mark.slow
async def test_a_list_whose_stored_state_is_lost_is_rebuilt(new_settings, monkeypatch):
    monkeypatch.setattr(chat_list, "RUN_SIGNALS", 3)
    monkeypatch.setattr(chat_list, "ROWS_A_SIGNAL", 100)
    async with running(new_settings(timeout=10), App(worker_options={"max_cached_workflows": 0})) as system:
        acme = await system.tenant()
        [newest, *_] = await seed_chats(system.chats, acme, "kim", 1100)  # too many to carry inline
        workflow, store = await list_workflow(system, acme, "kim"), system.chats.backend.store
        await acme.as_person("kim").list()
        await signal_until(workflow, 0)
        await signal_until(workflow, 5)
        assert await store.write(lambda tx: tx.run(delete(tables.payloads)))
        assert (await acme.as_person("kim").list()).rows[0].id == newest.id


async def test_rows_do_not_pile_up_in_temporal_while_no_worker_takes_them(new_settings):
    async with Chats.connect(new_settings(timeout=1)) as chats:
        acme = chats.tenant("acme")
        await acme.configure()
        await acme.put_person("kim")
        await seed_chats(chats, acme, "kim", outbox.BATCH_ROWS + 1)
        with pytest.raises(Unavailable):
            await acme.as_person("kim").list()
        assert await signals_in_run(await list_workflow(System(None, chats, None), acme, "kim")) <= 1
