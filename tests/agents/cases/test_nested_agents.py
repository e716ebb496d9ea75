"""An agent that a tool runs is journaled and counted, and says nothing to readers."""

import asyncio

import agents
import pydantic_ai
import pytest

from tests.agents.cases.helpers import busy, call, crash_at_the_hanging_reply, events_of
from tests.agents.parity.fixtures import kinds
from tests.agents.parity.kinds import BOTH_SDKS
from tests.fake_provider import INPUT_TOKENS, Reply
from turnkeep import Budget, ask

NESTINGS = pytest.mark.parametrize(
    ("kind", "how"),
    [
        ("pydantic-chat", "run"),
        ("pydantic-chat", "with usage"),
        ("pydantic-chat", "other SDK"),
        ("pydantic-chat", "streamed"),
        ("agents-responses", "run"),
        ("agents-responses", "streamed"),
        ("agents-responses", "as_tool"),
        ("agents-responses", "other SDK"),
    ],
    indirect=["kind"],
)


async def streamed_by_pydantic_ai(agent, message):
    async def read(context, events):
        async for _ in events:
            pass

    return (await agent.run(message, event_stream_handler=read)).output


async def streamed_by_openai_agents(agent, message):
    result = agents.Runner.run_streamed(agent, message)
    async for _ in result.stream_events():
        pass
    return result.final_output


def with_an_expert(kind, how, *expert_tools):
    expert_kind = kind.other_sdk() if how == "other SDK" else kind
    expert = expert_kind.agent(*expert_tools, name="expert")
    if how == "as_tool":
        return kind.agent(expert.as_tool("consult", "Ask the expert."))
    if how == "with usage":

        async def consult(context: pydantic_ai.RunContext, input: str) -> str:
            return (await expert.run(input, usage=context.usage)).output
    elif how == "streamed":

        async def consult(input: str) -> str:
            return await (streamed_by_pydantic_ai if kind.is_pydantic else streamed_by_openai_agents)(expert, input)
    else:

        async def consult(input: str) -> str:
            return await expert_kind.run(expert, input)

    return kind.agent(consult)


@NESTINGS
async def test_it_repeats_nothing_after_a_wait_an_outage_and_a_crash(kind, how, desk):
    charges = []

    async def charge() -> str:
        charges.append(1)
        return "charged"

    async def confirm() -> str:
        return await ask("Ship it?")

    agent, provider = with_an_expert(kind, how, charge, confirm), kind.provider
    expert_replies = [call("charge", "Psst."), call("confirm"), busy(), Reply(ending="hang"), "Psst, shipped."]
    provider.replies = [call("consult", input="Order"), *expert_replies, "It is on its way."]
    await desk.serve(agent)
    turn = await desk.start()
    await desk.olga.answer((await desk.request(turn)).id, "yes")
    await crash_at_the_hanging_reply(desk, provider, agent)

    assert await desk.answer(turn) == "It is on its way."
    assert (charges, len(provider.requests)) == ([1], 7)
    assert provider.requests[-1].said("tool") == ["Psst, shipped."]
    assert "Psst" not in "".join(event.text for event in await events_of(turn))
    assert (await turn.facts()).usage.input_tokens == 5 * INPUT_TOKENS


@NESTINGS
async def test_it_is_held_to_the_budget(kind, how, desk):
    async def look() -> str:
        return "nothing"

    kind.provider.replies = [call("consult", input="Search"), lambda request: call("look")]
    await desk.serve(with_an_expert(kind, how, look), budget=Budget(tokens=3 * INPUT_TOKENS))
    turn = await desk.start()

    assert (await desk.request(turn)).kind == "budget"
    assert len(kind.provider.requests) == 3


@kinds(*BOTH_SDKS)
async def test_runs_side_by_side_keep_their_own_replies_when_their_order_changes(kind, desk):
    expert, cities, found = kind.agent(name="expert"), ["Oslo", "Rome"], {}

    async def survey() -> str:
        answers = await asyncio.gather(*(kind.run(expert, city) for city in cities))
        await ask("Publish?")
        found.update(zip(cities, answers, strict=True))
        return "published"

    def weather(request):
        return f"Mild in {request.said('user')[-1]}"

    kind.provider.replies = [call("survey"), weather]
    await desk.serve(kind.agent(survey))
    turn = await desk.start()
    request = await desk.request(turn)
    cities.reverse()
    await desk.olga.answer(request.id, "yes")

    await desk.answer(turn)
    assert found == {"Oslo": "Mild in Oslo", "Rome": "Mild in Rome"}
    assert len(kind.provider.requests) == 4


@kinds(*BOTH_SDKS)
async def test_a_run_that_is_asked_something_else_does_not_get_the_old_reply(kind, desk):
    expert, balance, told = kind.agent(name="expert"), [10], []

    async def review() -> str:
        verdict = await kind.run(expert, f"A payout of {balance[0]}")
        await ask("Go on?")
        told.append(verdict)
        return "reviewed"

    kind.provider.replies = [call("review"), lambda request: f"About: {request.said('user')[-1]}"]
    await desk.serve(kind.agent(review))
    turn = await desk.start()
    request = await desk.request(turn)
    balance[0] = 9000
    await desk.olga.answer(request.id, "yes")

    result = await desk.ended(turn)
    assert (result.error_code, told) in [(None, ["About: A payout of 9000"]), ("agent_changed", [])]
