"""Requests for titles and summaries obey the agent, and only whole replies to them are used."""

import asyncio
import json
from dataclasses import replace

import agents
import pytest
from pydantic_ai.capabilities import Hooks, ProcessHistory
from pydantic_ai.messages import UserPromptPart

from tests.agents.parity.fixtures import kinds
from tests.agents.parity.kinds import BOTH_SDKS, OPENAI_AGENTS, THREE_KINDS
from tests.fake_provider import Reply
from tests.system import eventually
from turnkeep import History
from turnkeep.core.prompts import SUMMARY_INSTRUCTIONS, TITLE_INSTRUCTIONS

CARD = "4111 1111 1111 1111"
SHORT_MEMORY = History(compact="summarize", threshold_bytes=1024)


def purpose(request):
    said = "\n".join(text for _, text in request.messages)
    return "title" if TITLE_INSTRUCTIONS in said else "summary" if SUMMARY_INSTRUCTIONS in said else "answer"


def requests_for(wanted, provider):
    return [request for request in provider.requests if purpose(request) == wanted]


def reply_with(provider, **replies):
    replies = {"title": "Parcel trouble", "summary": "They spoke of parcels.", "answer": "word " * 120} | replies
    provider.replies = [lambda request: replies[purpose(request)]]


@pytest.fixture
async def titled(desk):
    await desk.tenant.configure(titles="model")


async def title_once_it_was_asked_for(desk):
    async def is_logged():
        return any(entry.kind == "title" for entry in (await desk.chat.log()).rows)

    await eventually(is_logged, 10)
    return (await desk.chat.read()).title


async def talk_until_a_summary_is_due(desk):
    for number in range(3):
        result = await desk.say(f"Question {number}.")
        assert result.state == "done"
    return result


async def side_requests_of(agent, kind, desk):
    reply_with(kind.provider)
    await desk.serve(agent, history=SHORT_MEMORY)
    assert (await talk_until_a_summary_is_due(desk)).summary_covers
    assert await title_once_it_was_asked_for(desk) == "Parcel trouble"
    return requests_for("title", kind.provider) + requests_for("summary", kind.provider)


@pytest.mark.parametrize(
    ("kind", "set_on"),
    [(name, "agent") for name in ("pydantic-chat", "pydantic-anthropic", *OPENAI_AGENTS)]
    + [("pydantic-responses", "model"), ("pydantic-chat", "agent, by a function")],
    indirect=["kind"],
)
async def test_they_keep_the_agents_settings_and_fit_within_them(kind, set_on, desk, titled):
    settings = {"extra_body": {"provider": {"zdr": True}}, "extra_headers": {"x-region": "eu"}, "max_tokens": 64}
    if set_on == "model":
        agent = kind.agent(model=kind.model(settings=settings))
    else:
        agent = kind.agent(settings=settings if set_on == "agent" else lambda context: settings)

    for request in await side_requests_of(agent, kind, desk):
        assert (request.body.get("provider"), request.headers.get("x-region")) == ({"zdr": True}, "eu")
        assert [value <= 64 for name, value in request.body.items() if name.startswith("max_")] == [True]


@kinds("pydantic-anthropic")
async def test_they_leave_room_for_the_agents_thinking(kind, desk, titled):
    settings = {"anthropic_thinking": {"type": "enabled", "budget_tokens": 3000}, "max_tokens": 8000}

    for request in await side_requests_of(kind.agent(model="claude-haiku-4-5", settings=settings), kind, desk):
        assert request.body["max_tokens"] > request.body.get("thinking", {}).get("budget_tokens", 0)


@kinds(*OPENAI_AGENTS)
async def test_they_offer_no_tool_and_force_none(kind, desk, titled):
    async def look_up() -> str:
        return "found"

    agent = kind.agent(look_up, settings={"tool_choice": "required", "parallel_tool_calls": True})

    for request in await side_requests_of(agent, kind, desk):
        assert [name for name in ("tools", "tool_choice", "parallel_tool_calls") if request.body.get(name)] == []


@kinds(*THREE_KINDS, "agents-chat")
@pytest.mark.parametrize("finish", ["length", "content_filter"])
async def test_a_title_or_summary_that_was_cut_is_discarded(kind, desk, titled, finish):
    reply = Reply("Zebras and", finish=finish)
    reply_with(kind.provider, title=reply, summary=reply)
    await desk.serve(kind.agent(), history=SHORT_MEMORY)

    result = await talk_until_a_summary_is_due(desk)

    assert requests_for("summary", kind.provider)
    assert result.summary_covers == 0
    assert "Zebras" not in json.dumps(requests_for("answer", kind.provider)[-1].body)
    assert await title_once_it_was_asked_for(desk) == "Question 0."


@kinds(*THREE_KINDS)
async def test_a_title_or_summary_that_calls_a_tool_is_discarded(kind, desk, titled):
    reply = Reply("Let me check the zebras.", [("look_up", {})])
    reply_with(kind.provider, title=reply, summary=reply)
    await desk.serve(kind.agent(), history=SHORT_MEMORY)

    assert (await talk_until_a_summary_is_due(desk)).summary_covers == 0
    assert await title_once_it_was_asked_for(desk) == "Question 0."


@kinds(*THREE_KINDS)
async def test_a_provider_that_is_down_for_a_summary_does_not_hold_the_turn_up(kind, desk):
    reply_with(kind.provider, summary=Reply(status=429, headers={"retry-after": "300"}))
    await desk.serve(kind.agent(), history=SHORT_MEMORY)

    assert (await talk_until_a_summary_is_due(desk)).summary_covers == 0
    assert requests_for("summary", kind.provider)


def blocking_cards(kind, *, has_answered=None):
    if kind.is_pydantic:

        async def check(context, request):
            if CARD in str(request.messages[-1]):
                raise ValueError("No card numbers.")
            return request

        return kind.agent(capabilities=[Hooks(before_model_request=check)])

    @agents.input_guardrail(run_in_parallel=bool(has_answered))
    async def no_cards(context, agent, items):
        if has_answered:
            await has_answered.wait()
            await asyncio.sleep(0.2)  # time for a title's request to be sent, were it not held back
        return agents.GuardrailFunctionOutput(None, CARD in str(items if isinstance(items, str) else items[-1]))

    return kind.agent(input_guardrails=[no_cards])


@kinds(*BOTH_SDKS)
async def test_a_message_that_a_guardrail_blocks_is_sent_nowhere(kind, desk, titled):
    reply_with(kind.provider)
    await desk.serve(blocking_cards(kind), history=SHORT_MEMORY)

    assert (await desk.say(f"My card is {CARD}")).state == "failed"
    await talk_until_a_summary_is_due(desk)
    await desk.start("Another chat")
    await title_once_it_was_asked_for(desk)

    assert requests_for("summary", kind.provider)
    assert [purpose(request) for request in kind.provider.requests if CARD in json.dumps(request.body)] == []


@kinds("agents-chat")
async def test_a_title_waits_for_a_guardrail_that_runs_beside_the_model(kind, desk, titled):
    has_answered = asyncio.Event()
    kind.provider.replies = [lambda request: has_answered.set() or "Noted."]
    await desk.serve(blocking_cards(kind, has_answered=has_answered))

    assert (await desk.say(f"My card is {CARD}")).error_code == "guardrail"
    await desk.start("Another chat")
    await title_once_it_was_asked_for(desk)

    assert [request.said("user") for request in requests_for("title", kind.provider)] == [["Another chat"]]


@kinds("pydantic-chat")
async def test_what_the_agent_redacts_is_not_sent_for_a_title_or_summary(kind, desk, titled):
    def hidden(part):
        return replace(part, content=part.content.replace(CARD, "[card]")) if isinstance(part, UserPromptPart) else part

    def redact(messages):
        return [replace(message, parts=[hidden(part) for part in message.parts]) for message in messages]

    reply_with(kind.provider)
    await desk.serve(kind.agent(capabilities=[ProcessHistory(redact)]), history=SHORT_MEMORY)

    await desk.say(f"My card is {CARD}")
    await talk_until_a_summary_is_due(desk)

    assert [purpose(request) for request in kind.provider.requests if CARD in json.dumps(request.body)] == []
