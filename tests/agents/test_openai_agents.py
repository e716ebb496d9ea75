import asyncio
import json
from types import SimpleNamespace

import agents
import pytest
from agents import Agent, GuardrailFunctionOutput, RunContextWrapper, Runner, function_tool, handoff
from agents.tracing import get_trace_provider
from openai import AsyncOpenAI
from openai.types.responses import Response
from pydantic import BaseModel

from tests.agents.sdks import Sdk
from tests.agents.turns import Turn
from tests.fake_provider import Reply
from turnkeep.agents.failures import TurnFailed
from turnkeep.core.carrying import Pair
from turnkeep.core.window import History, Window


class Order(BaseModel):
    number: int


def call(name, text=(), **arguments):
    return Reply(text, calls=[(name, arguments)])


@pytest.fixture
def sdk(provider):
    return Sdk("openai_agents", provider.url)


@pytest.fixture(autouse=True)
def traced(monkeypatch):
    """Stands where the SDK's exporter would. Nothing from a turn may reach it."""
    seen = []
    for hook in ("on_trace_start", "on_trace_end", "on_span_start", "on_span_end"):
        monkeypatch.setattr(get_trace_provider()._multi_processor, hook, seen.append)
    monkeypatch.setattr(get_trace_provider(), "_manual_disabled", False)
    yield seen
    assert seen == []


async def test_a_run_outside_a_turn_is_left_alone(sdk, provider, traced):
    agent = sdk.agent(model_settings=agents.ModelSettings(store=False))
    await Turn(agent).answer()
    result = Runner.run_streamed(agent, "Hi")
    assert [event async for event in result.stream_events()]
    assert result.last_agent is agent
    assert traced
    traced.clear()


async def test_earlier_turns_can_come_as_a_transcript_and_deps_as_the_context(sdk, provider):
    def whoami(context: RunContextWrapper[str]) -> str:
        return context.context

    provider.replies = [call("whoami"), "Done"]
    window = Window([Pair(1, 0, "One", "1")])
    turn = Turn(sdk.agent(guarded=[whoami]), "Two", window=window, deps=lambda turn: turn.sender)
    turn.history = History(transcript=True)
    turn.reply(*await turn.waits())
    await turn.answer()
    [message] = provider.requests[1].said("user")
    assert "<user>\nOne\n</user>\n<assistant>\n1\n</assistant>" in message
    assert message.endswith("</conversation>\n\nTwo")
    assert provider.requests[1].said("tool") == ["kim"]


@pytest.mark.parametrize("route", [lambda agent: agent, handoff])
async def test_the_agent_that_takes_a_handoff_is_journaled_too(sdk, provider, route):
    ran = []

    def refund() -> Order:
        ran.append(1)
        return Order(number=1)

    billing = sdk.agent(guarded=[refund], name="billing", instructions="You bill.")
    triage = sdk.agent(name="triage", handoffs=[route(billing)])
    billing.handoffs.append(triage)
    provider.replies = [call("transfer_to_billing", "One moment."), call("refund"), "Refunded."]
    turn = Turn(triage)
    turn.reply(*await turn.waits())
    for _ in range(2):
        assert await turn.answer() == "One moment.\n\nRefunded."
    assert ran == [1]
    assert [request.said("system") for request in provider.requests] == [["Be brief."], ["You bill."], ["You bill."]]


@pytest.mark.parametrize("on_stream", [None, lambda event: None])
async def test_an_agent_as_a_tool_can_wait_and_is_metered_but_not_heard(sdk, provider, on_stream):
    ran = []

    def refund() -> str:
        ran.append(1)
        return "refunded"

    agent = sdk.agent()
    agent.tools.append(sdk.agent(guarded=[refund], name="expert").as_tool("consult", "Ask.", on_stream=on_stream))
    provider.replies = [call("consult", input="Refund?"), call("refund", "Aside"), "All set", "Done"]
    turn = Turn(agent)
    [wait] = await turn.waits()
    assert (wait.name, ran) == ("refund", [])
    turn.reply(wait)
    for _ in range(2):
        assert await turn.answer() == "Done"
    assert (ran, turn.run.usage.requests, len(provider.requests)) == ([1], 4, 4)
    assert provider.requests[-1].said("tool") == ["All set"]


async def test_a_guardrail_with_an_agent_of_its_own_takes_the_answer_back(sdk, provider):
    judge = sdk.agent(name="judge")

    @agents.output_guardrail
    async def no_secrets(context, agent, output):
        return GuardrailFunctionOutput(None, (await Runner.run(judge, output)).final_output == "unsafe")

    provider.replies = ["The password is 123", "unsafe"]
    turn = Turn(sdk.agent(output_guardrails=[no_secrets]))
    with pytest.raises(TurnFailed, match="no_secrets"):
        await turn.attempt()
    assert (turn.run.answer.text, turn.run.usage.requests) == ("", 2)


async def test_structured_output_is_answered_as_json(sdk, provider):
    provider.replies = ['{ "number":7 }']
    assert json.loads(await Turn(sdk.agent(output_type=Order)).answer()) == {"number": 7}


async def test_a_tools_result_can_be_the_answer(sdk, provider):
    def quote() -> str:
        return "12 EUR"

    provider.replies = [call("quote", "Checking.")]
    assert await Turn(sdk.agent(quote, tool_use_behavior="stop_on_first_tool")).answer() == "Checking.\n\n12 EUR"


async def test_a_tool_that_failed_or_timed_out_is_not_run_again(sdk, provider):
    ran = []

    @function_tool(timeout=0.01)
    async def slow() -> str:
        ran.append("slow")
        await asyncio.Future()

    def broken() -> str:
        ran.append("broken")
        raise ValueError("no stock")

    agent = sdk.agent(broken)
    agent.tools.append(slow)
    provider.replies = [call("slow"), call("broken"), "Done"]
    turn = Turn(agent)
    for _ in range(2):
        assert await turn.answer() == "Done"
    assert ran == ["slow", "broken"]
    assert [entry.failed for entry in turn.calls.values()] == [True, True]


@pytest.mark.parametrize(("amount", "waits"), [(5, 0), (500, 1), ("5", 1)])
async def test_an_approval_policy_decides_as_it_does_outside_a_turn(sdk, provider, amount, waits):
    async def large(context, arguments, call_id):
        return arguments["amount"] == 500

    @function_tool(needs_approval=large)
    def pay(amount: int) -> str:
        return "paid"

    provider.replies = [call("pay", amount=amount), "Done"]
    assert len(await Turn(Agent("payer", model=provider.agents_model(), tools=[pay])).waits()) == waits


async def test_a_model_given_by_name_keeps_its_defaults(provider, monkeypatch):
    client = AsyncOpenAI(base_url=provider.url, api_key="test")
    monkeypatch.setattr("agents.models._openai_shared._default_openai_client", client)
    turn = Turn(Agent("named", model="gpt-5"))
    for _ in range(2):
        assert await turn.answer() == "Hello"
    [request] = provider.requests
    assert request.body["reasoning"]["effort"]


async def test_turns_at_once_share_an_mcp_server_which_then_closes(sdk, provider, tmp_path):
    provider.replies = [lambda request: "Done" if request.said("tool") else call("stock", item="pens")]
    agent = sdk.agent(mcp=tmp_path / "calls")
    assert await asyncio.gather(*(Turn(agent).answer() for _ in range(3))) == ["Done"] * 3
    assert (tmp_path / "calls").read_text() == "pens\n" * 3
    assert agent.mcp_servers[0].session is None


class WholeReplies(agents.Model):
    """A model that cannot stream."""

    def __init__(self, *outputs):
        self.outputs, self.inputs = list(outputs), []

    async def get_response(self, **request):
        self.inputs.append(request["input"])
        return agents.ModelResponse(Response.construct(output=self.outputs.pop(0)).output, agents.Usage(), None)

    def stream_response(self, **request):
        raise NotImplementedError


async def test_shell_patch_and_custom_tools_run_once_on_a_model_that_cannot_stream():
    ran = []

    def shell(request):
        ran.append("shell")
        return agents.ShellResult([agents.ShellCommandOutput(stdout="a.txt")])

    def patch(operation):
        ran.append("patch")
        raise ValueError("read-only")

    def custom(context, text):
        ran.append("custom")
        return text.upper()

    def item(kind, **fields):
        return [{"type": kind, "id": kind, "call_id": "same", "status": "completed", **fields}]

    model = WholeReplies(
        item("shell_call", action={"commands": ["ls"]}),
        item("apply_patch_call", operation={"type": "delete_file", "path": "a.txt"}),
        item("custom_tool_call", name="shout", input="hey"),
        item("message", role="assistant", content=[{"type": "output_text", "text": "Done", "annotations": []}]),
    )
    tools = [
        agents.ShellTool(shell),
        agents.ApplyPatchTool(SimpleNamespace(delete_file=patch)),
        agents.CustomTool("shout", "Shout.", custom, needs_approval=True),
    ]
    turn = Turn(Agent("coder", model=model, tools=tools))
    turn.reply(*await turn.waits())
    assert await turn.answer() == "Done"
    assert ran == ["shell", "patch", "custom"]
    listing, refusal, shout = (item["output"] for item in model.inputs[-1] if "output" in item)
    assert (listing[0]["stdout"], refusal, shout) == ("a.txt", "read-only", "HEY")
