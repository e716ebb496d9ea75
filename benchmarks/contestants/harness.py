"""temporal-agent-harness around a Pydantic AI agent, streamed to one reader: no sealing, access check or list."""

from contextlib import asynccontextmanager

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    import tempfile
    import warnings

    from pydantic_ai import Agent
    from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalAgent
    from temporal_agent_harness.ai_sdks.pydantic_ai_harness import HarnessDeps, harness_event_stream_handler
    from temporal_agent_harness.harness import AgentWorkflowRunner, agent
    from temporal_agent_harness.harness.agent_client import AgentClient
    from temporal_agent_harness.harness.agent_protocol import AgentConfig, TextMessage, TextReply, ToolApprovalPolicy
    from temporal_agent_harness.plugin import AgentHarnessPlugin
    from temporal_agent_harness.utils.large_payload import local_payload_storage
    from temporalio.client import Client
    from temporalio.contrib.workflow_streams import WorkflowStream

    from benchmarks import work
    from benchmarks.contestants.common import chat_starter, worker_for

warnings.filterwarnings("ignore", "`TemporalAgent` is deprecated")  # it is what the harness's docs use

inner = Agent(work.model(), deps_type=HarnessDeps, tools=[work.lookup])
durable = TemporalAgent(inner, name="bench", event_stream_handler=harness_event_stream_handler)


@agent.defn
class Harnessed:
    @agent.init
    def __init__(self, config: AgentConfig) -> None:
        safe = ToolApprovalPolicy.allow_inherently_safe()
        self._runner = AgentWorkflowRunner(config, stream=WorkflowStream(), approval_policy_default=safe)
        self.turns = []

    @agent.accepts
    async def say(self, message: TextMessage) -> TextReply:
        """Answer a message."""
        earlier = work.window(self.turns)
        result = await durable.run(message.text, deps=HarnessDeps(runner=self._runner), message_history=earlier)
        self.turns.append(result.new_messages())
        return TextReply(text=result.output)


@asynccontextmanager
async def contestant(options):
    with tempfile.TemporaryDirectory() as folder:
        offload = AgentHarnessPlugin(large_payload_offload=local_payload_storage(base_dir=folder))
        client = await Client.connect(options.address, plugins=[PydanticAIPlugin(), offload])
        handle = chat_starter(options, client, "Harnessed", AgentConfig())

        async def send(chat, text):
            reader = AgentClient(client, (await handle(chat)).id)
            async for item in await reader.send_message("say", {"text": text}, on_item=lambda item, offset: item):
                if isinstance(item, Exception):
                    raise item
                if item.event.type == "reply_delta":
                    yield item.event.text

        async with worker_for(options, client, workflows=[Harnessed], plugins=[AgentPlugin(durable)]):
            yield client, send
