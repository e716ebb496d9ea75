import json
from dataclasses import replace
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    FunctionToolset,
    ModelResponse,
    ModelRetry,
    NativeOutput,
    RunContext,
    TextPart,
    ToolReturn,
)
from pydantic_ai.capabilities import Hooks, ModelFallback, ProcessEventStream
from pydantic_ai.durable_exec.temporal import TemporalDurability
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel

from tests.agents.turns import Turn
from tests.fake_provider import Reply
from turnkeep.agents.adapt import adapt
from turnkeep.core.carrying import Pair
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.usage import Usage
from turnkeep.core.window import Summary, Window

PAIRS = [Pair(3, 0, "One", "1"), Pair(4, 0, "Two", "2")]


class Order(BaseModel):
    number: int


@pytest.mark.parametrize("pairs", [PAIRS, []])
@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_history_alternates_and_notes_are_the_users_words(provider, api, pairs):
    agent = Agent(provider.pydantic_model(api), system_prompt="Be kind.", instructions="Be brief.")
    window = Window(pairs, pins=["I am vegan"], summary=Summary("We spoke of soup", 2, 1, 0), omitted=1)
    await Turn(agent, "Three", window=window).answer()
    [request] = provider.requests
    assert sorted(request.said("system")) == ["Be brief.", "Be kind."]
    roles, texts = zip(*request.messages[2:], strict=True)
    assert roles == ("user", "assistant") * len(pairs) + ("user",)
    assert all(note in texts[0] for note in ("I am vegan", "We spoke of soup", "1 earlier turn omitted"))
    assert texts[-1].endswith("Three")


async def test_deps_are_built_for_the_turn_and_toolsets_need_no_id(provider):
    ran = []

    def whoami(ctx: RunContext[str]) -> ToolReturn:
        ran.append("static")
        return ToolReturn(ctx.deps)

    def late() -> Order:
        ran.append("dynamic")
        return Order(number=1)

    async def deps(turn):
        return f"{turn.sender} of {turn.tenant}"

    provider.replies = [Reply(calls=[("whoami", {})]), Reply(calls=[("late", {})]), "Done"]
    agent = Agent(provider.pydantic_model(), toolsets=[FunctionToolset([whoami]), lambda ctx: FunctionToolset([late])])
    turn = Turn(agent, deps=deps)
    for _ in range(2):
        assert await turn.answer() == "Done"
    assert ran == ["static", "dynamic"]
    assert provider.requests[-1].said("tool") == ["kim of acme", '{"number":1}']


@pytest.mark.parametrize(
    ("output", "reply"),
    [(Order, Reply("Here:", [("final_result", {"number": 7})])), (NativeOutput(Order), '{ "number":7 }')],
)
async def test_structured_output_is_answered_as_json(provider, output, reply):
    provider.replies = [reply]
    assert json.loads(await Turn(Agent(provider.pydantic_model(), output_type=output)).answer()) == {"number": 7}


async def test_text_that_a_validator_rejects_or_changes_is_taken_back(provider):
    agent = Agent(provider.pydantic_model())

    @agent.tool_plain
    def flaky() -> str:
        raise ModelRetry("Not now.")

    @agent.output_validator
    def polite(text: str) -> str:
        if "rude" in text:
            raise ModelRetry("Be polite.")
        return text.removeprefix("Password 123. ")

    provider.replies = [Reply("Trying.", [("flaky", {})]), "Something rude", "Password 123. Good day"]
    turn = Turn(agent)
    for _ in range(2):
        assert await turn.answer() == "Trying.\n\nGood day"
    assert [(call.result, call.failed) for call in turn.calls.values()] == [("Not now.", True)]
    assert len(provider.requests) == 3


async def test_a_tool_can_ask_for_approval_or_defer_its_result(provider):
    agent = Agent(provider.pydantic_model())
    agent.output_validator(lambda text: text)

    @agent.tool
    def pay(ctx: RunContext, amount: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "paid"

    @agent.tool_plain
    def render() -> str:
        raise CallDeferred({"event": "rendered"})

    @agent.tool_plain
    def colour(question: str) -> str:
        raise CallDeferred(kind="question")

    calls = [("pay", {"amount": 9}), ("render", {}), ("colour", {"question": "Which?"})]
    provider.replies = [Reply(calls=calls), "Done"]
    turn = Turn(agent)
    waits = {wait.kind: wait for wait in await turn.waits()}
    assert (waits["event"].name, waits["question"].details.question) == ("rendered", "Which?")
    for kind, wait in waits.items():
        turn.reply(wait, text=kind)
    assert await turn.answer() == "Done"
    assert sorted(provider.requests[1].said("tool")) == ["event", "paid", "question"]


async def test_a_delegate_is_metered_and_is_no_part_of_the_answer(provider):
    expert, agent = (
        Agent(provider.pydantic_model(), model_settings={"openai_store": False}),
        Agent(provider.pydantic_model()),
    )

    @agent.tool
    async def consult(ctx: RunContext) -> str:
        async with expert.run_stream("Well?", usage=ctx.usage) as result:
            return await result.get_output()

    provider.replies = [Reply(calls=[("consult", {})]), "Aside", "Done"]
    turn = Turn(agent)
    for _ in range(2):
        assert await turn.answer() == "Done"
        assert turn.run.usage == Usage(3, 300, 30, Decimal("0.00105"))


@pytest.mark.parametrize("as_capability", [False, True])
async def test_a_fallbacks_reply_is_replayed(provider, as_capability):
    first, second = provider.pydantic_model(), provider.pydantic_model(name="gpt-4o-mini")
    agent = Agent(first, capabilities=[ModelFallback(second)]) if as_capability else Agent(FallbackModel(first, second))
    provider.replies = [Reply(status=500), "Second", "Again"]
    turn = Turn(agent)
    for _ in range(2):
        assert await turn.answer() == "Second"
    assert len(provider.requests) == 2


async def test_an_agent_that_listens_to_its_events_still_gets_them(provider):
    heard = []

    async def listen(ctx, events):
        heard.extend([event.event_kind async for event in events])

    assert await Turn(Agent(provider.pydantic_model(), capabilities=[ProcessEventStream(listen)])).answer() == "Hello"
    assert "part_start" in heard


async def test_a_model_that_cannot_stream_answers_and_an_object_arrives_as_json():
    model = FunctionModel(lambda messages, info: ModelResponse([TextPart(messages[-1].parts[-1].content)]))
    assert await Turn(Agent(model), "Hé", input={"message": "Hé"}).answer() == '{"message": "Hé"}'


async def test_what_a_hook_takes_out_of_a_reply_is_not_in_the_answer(provider):
    def redact(ctx, *, request_context, response):
        return replace(response, parts=[TextPart("[redacted]")])

    agent = Agent(provider.pydantic_model(), capabilities=[Hooks(after_model_request=redact)])
    assert await Turn(agent).answer() == "[redacted]"


def test_an_agent_without_a_model_or_with_another_engine_is_refused():
    with pytest.raises(Misconfigured, match="model"):
        adapt(Agent())
    with pytest.raises(Misconfigured, match="Remove its TemporalDurability"):
        adapt(Agent("test", name="durable", capabilities=[TemporalDurability()]))
