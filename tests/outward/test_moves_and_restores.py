"""What is under way for other services goes on when chats move to another task queue, or the database goes back."""

import asyncio
from dataclasses import replace

import pytest

from tests import backups
from tests.outward import test_webhooks, users
from tests.outward.test_run_workflow import held
from tests.system import eventually, running, unique
from turnkeep.transport.moving import has_open_runs
from turnkeep.worker import App

back_up, receiver = backups.back_up, test_webhooks.receiver


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def settings(new_settings):
    return new_settings()


@pytest.fixture
def app(users_client):
    return App([users.shipping], workflow_converter=users_client.data_converter)


async def answer_of(system, acme, turn):
    async with asyncio.timeout(60):
        return (await system.chats.tenant(acme.name).as_person("kim").chat(turn.chat_id).turn(turn.id).result()).answer


@pytest.mark.slow
async def test_awaited_workflows_and_undelivered_notices_move_too(settings, app, users_client, receiver):
    async with running(settings, app) as system:
        acme = await system.tenant()
        alone, _, first = await held(acme.as_person("kim"), users_client)
        await acme.add_webhook(f"{receiver.url}/hook")
        receiver.statuses = [503] * 100
        other, _, second = await held(acme.as_person("lee"), users_client)
        _, refused, _ = await receiver.calls.get()
    receiver.statuses, receiver.calls = [], asyncio.Queue()

    async with running(replace(settings, task_queue=unique("new")), app) as system:
        await asyncio.gather(first.signal("go"), second.signal("go"))
        await system.chats.move_chat(alone.chat_id)
        assert await answer_of(system, acme, alone) == "held shipped"

        await system.chats.move_queue(settings.task_queue)
        async with asyncio.timeout(60):
            turn = system.chats.tenant(acme.name).as_person("lee").chat(other.chat_id).turn(other.id)
            assert (await turn.result()).answer == "held shipped"
            while (await receiver.calls.get())[1] != refused:
                pass

        async def is_left_empty():
            return not await has_open_runs(system.temporal, settings.task_queue)

        await eventually(is_left_empty)


async def test_a_turn_that_waits_in_the_backup_gets_the_result_of_its_workflow(settings, app, users_client, back_up):
    async with running(settings, app) as system:
        acme = await system.tenant()
        turn, _, shipment = await held(acme.as_person("kim"), users_client)
        restore = back_up()
        await shipment.signal("go")
        await turn.result()

        async def has_watch_ended():
            query = f"TaskQueue = '{settings.task_queue}' AND WorkflowType = 'WorkflowWatch'"
            return (await system.temporal.count_workflows(f"{query} AND ExecutionStatus = 'Completed'")).count

        await eventually(has_watch_ended)
    restore()
    async with running(settings, app) as system:
        assert await answer_of(system, acme, turn) == "held shipped"
