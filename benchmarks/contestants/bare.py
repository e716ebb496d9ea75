"""Pydantic AI's own Temporal integration, with nothing added: no stream, sealing, access check or list."""

from contextlib import asynccontextmanager

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent
    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
    from pydantic_ai.messages import ModelMessage
    from temporalio.client import Client

    from benchmarks import work
    from benchmarks.contestants.common import chat_starter, worker_for

agent = Agent(work.model(), name="bench", tools=[work.lookup], capabilities=[TemporalDurability()])


@workflow.defn
class Bare(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.init
    def __init__(self, turns: list[list[ModelMessage]]) -> None:
        self.turns = turns

    @workflow.run
    async def run(self, turns: list[list[ModelMessage]]) -> None:
        info = workflow.info()
        await workflow.wait_condition(lambda: info.is_continue_as_new_suggested() and workflow.all_handlers_finished())
        workflow.continue_as_new(self.turns[-work.WINDOW_TURNS :])

    @workflow.update
    async def say(self, text: str) -> str:
        result = await agent.run(text, message_history=work.window(self.turns))
        self.turns.append(result.new_messages())
        return result.output


@asynccontextmanager
async def contestant(options, **worker_options):
    client = await Client.connect(options.address, plugins=[PydanticAIPlugin()])
    handle = chat_starter(options, client, Bare.run, [])

    async def send(chat, text):
        yield await (await handle(chat)).execute_update(Bare.say, text)

    async with worker_for(options, client, workflows=[Bare], **worker_options):
        yield client, send
