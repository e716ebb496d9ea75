import asyncio
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from tests.scripted import Script
from tests.system import answer, unique
from turnkeep import Chats, Misconfigured
from turnkeep.worker import App


@activity.defn
async def shout(text: str) -> str:
    return text.upper()


@workflow.defn(sandboxed=False)
class Greeting:
    @workflow.run
    async def run(self, name: str) -> str:
        return await workflow.execute_activity(shout, name, start_to_close_timeout=timedelta(seconds=10))


@pytest.mark.parametrize("given_to", ["worker", "client"])
async def test_as_a_plugin_it_leaves_a_teams_workflows_and_converter_alone(temporal, settings_on, given_to):
    settings, queue = settings_on("sqlite"), unique("team")
    app = App([Script().agent("support")], settings=settings)
    client = await Client.connect(temporal.address, plugins=[app] if given_to == "client" else [])
    plugins = [app] if given_to == "worker" else []
    async with (
        Worker(client, task_queue=queue, workflows=[Greeting], activities=[shout], plugins=plugins, build_id="team"),
        Chats.connect(settings, temporal=client) as chats,
    ):
        acme = chats.tenant("acme")
        await acme.configure()
        await acme.put_person("kim", content=True)
        greeting = await client.start_workflow(Greeting.run, "plain", id=queue, task_queue=queue)
        results = await asyncio.gather(greeting.result(), answer(acme.as_person("kim").start("support", "say Hi")))
    assert results == ["PLAIN", "Hi"]
    assert b'"PLAIN"' in (await greeting.fetch_history()).events[-1].SerializeToString()


async def test_the_hosts_task_queue_cannot_be_turnkeeps_too(temporal, settings_on):
    settings, client = settings_on("sqlite"), await Client.connect(temporal.address)
    with pytest.raises(Misconfigured, match="TURNKEEP_TASK_QUEUE"):
        Worker(client, task_queue=settings.task_queue, workflows=[Greeting], plugins=[App(settings=settings)])
