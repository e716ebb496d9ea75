"""What happens to the workflow behind a list, and what it gives away."""

import asyncio

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from tests.access.helpers import list_workflow, listed
from tests.lists.seed import seed_chats, seed_team
from tests.system import answer, eventually, said
from turnkeep.core import wire
from turnkeep.core.listing import Batch, Query
from turnkeep.store import outbox
from turnkeep.workflows.chat_list import RUN_SIGNALS


async def signals_to(system, workflow):
    events = [event for run in await system.runs(workflow.id) for event in run.events]
    return sum(event.HasField("workflow_execution_signaled_event_attributes") for event in events)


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


async def test_a_deleted_team_list_is_rebuilt_once_for_all_who_ask(system, acme):
    names = await seed_team(system.chats, acme, "desk", 5)
    [chat] = await seed_chats(system.chats, acme, "kim", 1, team="desk")
    await asyncio.gather(*(listed(acme.as_person(name)) for name in names))
    workflow = await list_workflow(system, acme, "desk", "team")
    await system.temporal.workflow_service.delete_workflow_execution(
        DeleteWorkflowExecutionRequest(
            namespace=system.temporal.namespace, workflow_execution=WorkflowExecution(workflow_id=workflow.id)
        )
    )

    async def is_closed():
        try:
            return (await workflow.describe()).close_time
        except RPCError:
            return True

    await eventually(is_closed)
    assert await asyncio.gather(*(listed(acme.as_person(name)) for name in names)) == [[chat.id]] * 5
    assert await signals_to(system, workflow) == 1


async def test_a_late_signal_from_before_continue_as_new_brings_no_removed_chat_back(system, acme, kim):
    [chat] = await seed_chats(system.chats, acme, "kim", 1)
    workflow = await list_workflow(system, acme, "kim")
    late = await system.chats.backend.store.read(outbox.all_of, workflow.id.removeprefix(wire.LIST_PREFIX), "")
    await kim.chat(chat.id).remove()
    assert await listed(kim) == []
    for _ in range(RUN_SIGNALS):
        await workflow.signal(wire.ROWS_SIGNAL, Batch())

    async def continued():
        return len(await system.runs(workflow.id)) > 1

    await eventually(continued)
    await workflow.signal(wire.ROWS_SIGNAL, Batch(late))
    assert await listed(kim) == []


async def test_workers_publish_rows_that_nobody_has_asked_for(system, acme, kim):
    assert await listed(kim) == []
    chat, workflow = await said(kim), await list_workflow(system, acme, "kim")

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
    before = await signals_to(system, workflow)
    await answer(chat.send("More"))
    assert (await lee.list()).rows[0].unread
    assert await signals_to(system, workflow) == before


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
