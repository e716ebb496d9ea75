"""Temporal alone: an update that runs one activity, which returns its input. For plain work only."""

from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client

from benchmarks.contestants.common import chat_starter, worker_for


@activity.defn
async def repeat(text: str) -> str:
    return text


@workflow.defn(sandboxed=False)
class Floor:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def say(self, text: str) -> str:
        return await workflow.execute_activity(repeat, text, start_to_close_timeout=timedelta(minutes=1))


@asynccontextmanager
async def contestant(options):
    client = await Client.connect(options.address)
    handle = chat_starter(options, client, Floor.run)

    async def send(chat, text):
        yield await (await handle(chat)).execute_update(Floor.say, text)

    async with worker_for(options, client, workflows=[Floor], activities=[repeat]):
        yield client, send
