import asyncio

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError

from tests.outward import users
from tests.system import System, eventually, unique
from turnkeep import Invalid, idempotency_key
from turnkeep.worker import App


async def held(session, users_client, label="held"):
    """A turn that waits for its workflow, and that workflow."""
    turn = await session.start("shipping", label)
    assert (await turn.settled()).state == "waiting"
    [request] = (await session.requests(chat=turn.chat_id)).rows
    return turn, request, users_client.get_workflow_handle(request.name)


@pytest.mark.slow
async def test_a_turn_waits_for_its_workflow_with_no_activity_and_gets_its_result(system, acme, kim, users_client):
    label = unique("held")
    turn, request, shipment = await held(kim, users_client, label)

    async def is_at_rest():
        return not (await system.workflow(turn.chat_id).describe()).raw_description.pending_activities

    await eventually(is_at_rest)
    with pytest.raises(Invalid, match="workflow"):
        await acme.as_person("olga").approve(request.id)
    await shipment.signal("go")
    assert (await turn.result()).answer == f"{label} shipped"
    [given] = (await shipment.fetch_history()).events[0].workflow_execution_started_event_attributes.input.payloads
    assert given.metadata["encoding"] == b"reversed"
    assert label.encode() not in await system.raw_histories() + await system.raw_database()


async def test_its_failure_is_raised_in_the_tool(kim):
    assert (await (await kim.start("shipping", "lost")).result()).answer == "Lost: No such parcel, shelf 7"


async def test_workflows_run_side_by_side_and_then_in_turn(kim):
    done = await (await kim.start("shipping_twice", "three")).result()
    assert done.answer == "one shipped and two shipped and three shipped"


@pytest.mark.parametrize("ending", ["stop", "erasure"])
async def test_it_is_cancelled_with_its_turn(acme, kim, users_client, ending):
    turn, _, shipment = await held(kim, users_client)
    await (turn.stop() if ending == "stop" else acme.erase(chat=turn.chat_id))
    with pytest.raises(WorkflowFailureError) as failed:
        await shipment.result()
    assert isinstance(failed.value.cause, CancelledError)


async def test_a_models_tool_starts_it_once_across_a_restart_with_the_hosts_client(settings_on, users_client):
    async def ship() -> str:
        return await users.shipping("held")

    settings, app = settings_on("sqlite"), App([Agent(TestModel(), name="shipping", tools=[ship])])
    async with app.running(settings, temporal=users_client) as chats:
        acme = await System(settings, chats, None).tenant()
        turn, _, shipment = await held(acme.as_person("kim"), users_client)
    run_id = (await shipment.describe()).run_id
    await shipment.signal("go")
    async with app.running(settings, temporal=users_client) as chats:
        done = await chats.tenant(acme.name).as_person("kim").chat(turn.chat_id).turn(turn.id).result()
    assert "held shipped" in done.answer and (await shipment.describe()).run_id == run_id


async def test_it_is_cancelled_by_a_stop_that_comes_before_the_turn_waits(settings_on, users_client):
    workflow_id = asyncio.get_running_loop().create_future()

    async def ship() -> str:
        workflow_id.set_result(f"Ship-{idempotency_key()}-0")
        return await users.shipping("held")

    async def linger() -> str:
        return await asyncio.Future()

    settings, app = settings_on("sqlite"), App([Agent(TestModel(), name="shipping", tools=[ship, linger])])
    async with app.running(settings, temporal=users_client) as chats:
        turn = await (await System(settings, chats, None).tenant()).as_person("kim").start("shipping", "Go")
        shipment = users_client.get_workflow_handle(await workflow_id)

        async def has_started():
            return (await users_client.count_workflows(f"WorkflowId = '{shipment.id}'")).count

        await eventually(has_started)
        assert (await turn.facts()).state == "running"
        await turn.stop()
        with pytest.raises(WorkflowFailureError) as failed:
            await shipment.result()
    assert isinstance(failed.value.cause, CancelledError)
