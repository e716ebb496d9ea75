import asyncio
import json
import logging
import threading
from decimal import Decimal

import pytest

from tests.agents.turns import Turn
from tests.fake_provider import Reply
from turnkeep.agents.context import ask, current_turn, hand_over, idempotency_key, wait_for_event
from turnkeep.agents.failures import TurnFailed
from turnkeep.core.carrying import Pair
from turnkeep.core.limits import TOOL_RESULT_BYTES
from turnkeep.core.text import CUT_MARK
from turnkeep.core.usage import Budget, Usage
from turnkeep.core.window import Window


def call(name, text=(), **arguments):
    return Reply(text, calls=[(name, arguments)])


@pytest.fixture
def ran():
    return []


@pytest.fixture
def lookup(ran):
    async def lookup(order: int) -> str:
        ran.append(order)
        return f"order {order} shipped"

    return lookup


@pytest.fixture
def refund(ran):
    async def refund(amount: int) -> str:
        ran.append(f"refund {amount}")
        return "refunded"

    return refund


async def test_the_answer_is_all_that_was_said_and_a_replay_repeats_nothing(sdk_and_api, provider, lookup, ran):
    provider.replies = [Reply("Looking.", [("lookup", {"order": 42})], reasoning="Hmm"), ["It ", "shipped."]]
    turn = Turn(sdk_and_api.agent(lookup), window=Window([Pair(1, 0, "Before", "Yes")]))
    for _ in range(2):
        assert await turn.answer() == "Looking.\n\nIt shipped."
        assert turn.run.answer.draft.reasoning == "Hmm"
        assert turn.run.usage == Usage(2, 200, 20, Decimal("0.0007"))
    assert ran == [42]
    assert [request.said("system") for request in provider.requests] == [["Be brief."]] * 2
    assert provider.requests[1].said("tool") == ["order 42 shipped"]
    assert "rewind" not in [event.type for event in turn.events]
    [entry] = turn.calls.values()
    assert (entry.name, json.loads(entry.arguments), entry.result) == ("lookup", {"order": 42}, "order 42 shipped")


async def test_cancelling_closes_the_connection_and_keeps_the_partial_answer(sdk_and_api, provider):
    provider.replies = [Reply("Hel", ending="hang"), "Hello"]
    turn, spoke = Turn(sdk_and_api.agent()), asyncio.Event()
    turn.emit = lambda event: (turn.events.append(event), spoke.set())
    run = await turn.attempt(until=spoke)
    await asyncio.wait_for(provider.hung_up.wait(), 10)
    assert (run.answer.text, run.usage.cost) == ("Hel", None)
    assert await turn.answer() == "Hello"


async def test_a_title_request_has_no_tools_and_is_priced(sdk_and_api, provider, lookup):
    provider.replies = ["Trip plan"]
    result = await Turn(sdk_and_api.agent(lookup)).complete("Write a title.", "Plan my trip", 30)
    assert result == ("Trip plan", Usage(1, 100, 10, Decimal("0.00035")))
    [request] = provider.requests
    assert request.messages == [("system", "Write a title."), ("user", "Plan my trip")]
    assert not request.body.get("tools")


async def test_nul_and_lone_surrogates_break_nothing(sdk_and_api, provider):
    async def odd() -> dict:
        return {"text": "a\x00b\ud83d"}

    async def plain() -> str:
        return "c\x00d\ud83d"

    provider.replies = [Reply("x\ud83d\x00", [("odd", {}), ("plain", {})]), ["\ud83d", "\ude00 \udc00"]]
    turn = Turn(sdk_and_api.agent(odd, plain))
    for _ in range(2):
        assert await turn.answer() == "x\ufffd\x00\n\n😀 \ufffd"
    structured, text = provider.requests[1].said("tool")
    assert "b\ufffd" in structured
    assert text == "c\x00d\ufffd"


async def test_a_broken_stream_is_no_answer(sdk_and_api, provider):
    provider.replies = [Reply("Hel", ending="drop")]
    turn = Turn(sdk_and_api.agent())
    with pytest.raises(Exception, match=r"(?i)connection"):
        await turn.attempt()
    assert "reply" not in [step.kind for step in turn.steps.values()]
    assert turn.run.usage == Usage(1, 0, 0, None)


async def test_an_unpriced_model_has_an_unknown_cost(sdk):
    run = await Turn(sdk.agent(model="home-made")).attempt()
    assert run.usage == Usage(1, 100, 10, None)


async def test_parallel_tools_keep_their_results_when_one_is_cut_off(sdk, provider, ran):
    stalled = asyncio.Event()

    async def fetch(page: int) -> str:
        ran.append(page)
        if ran == [1]:
            await asyncio.Future()
        return f"page {page}"

    class Stalling(Turn):
        def journal(self, key, step):
            super().journal(key, step)
            if b"page 2" in step.value:
                stalled.set()

    provider.replies = [Reply(calls=[("fetch", {"page": 1}), ("fetch", {"page": 2})]), "Done"]
    turn = Stalling(sdk.agent(fetch))
    await turn.attempt(until=stalled)
    assert await turn.answer() == "Done"
    assert ran == [1, 2, 1]
    assert provider.requests[1].said("tool") == ["page 1", "page 2"]


async def test_each_call_is_approved_apart_though_the_provider_reuses_its_id(
    sdk_and_api, provider, lookup, refund, ran
):
    both = Reply("One.", [("refund", {"amount": 5}), ("lookup", {"order": 1})])
    provider.replies = [both, call("refund", amount=5), call("lookup", order=2), "Done"]
    turn = Turn(sdk_and_api.agent(lookup, guarded=[refund]))
    [first] = await turn.waits()
    assert (first.kind, first.name, json.loads(first.details.arguments)) == ("approval", "refund", {"amount": 5})
    assert ran == [1]
    turn.reply(first)
    [second] = await turn.waits()
    turn.reply(second, approved=False, text="Once is enough.")
    assert await turn.answer() == "One.\n\nDone"
    assert ran == [1, "refund 5", 2]
    assert len(provider.requests) == 4
    assert "Once is enough." in provider.requests[2].said("tool")[-1]


async def test_ask_is_a_tool_and_tools_wait_for_events(sdk, provider, lookup, ran):
    async def payment() -> str:
        return await wait_for_event("paid")

    calls = [("ask", {"question": "Which?", "choices": ["red", "blue"]}), ("payment", {}), ("lookup", {"order": 3})]
    provider.replies = [Reply(calls=calls), "Done"]
    turn = Turn(sdk.agent(ask, payment, lookup))
    question, event = await turn.waits()
    assert (question.details.question, question.details.choices) == ("Which?", ("red", "blue"))
    assert (event.kind, event.name) == ("event", "paid")
    turn.reply(question, text="blue")
    assert await turn.waits() == [event]
    turn.reply(event, text="12 EUR")
    assert await turn.answer() == "Done"
    assert provider.requests[1].said("tool") == ["blue", "12 EUR", "order 3 shipped"]
    assert (ran, turn.run.usage.cost) == ([3], Decimal("0.0007"))


async def test_a_turn_at_its_budget_waits_for_more(sdk, provider, lookup):
    provider.replies = [call("lookup", order=1)]
    turn = Turn(sdk.agent(lookup), budget=Budget(tokens=100))
    [wait] = await turn.waits()
    turn.reply(wait, tokens=50)
    [wait] = await turn.waits()
    turn.reply(wait, approved=False)
    with pytest.raises(TurnFailed, match="budget"):
        await turn.attempt()
    assert len(provider.requests) == 2


async def test_tools_know_their_turn_and_have_a_stable_key(sdk, provider, ran):
    def sync_tool() -> str:
        ran.append(idempotency_key())
        return current_turn().sender

    async def route() -> str:
        return await hand_over("sales")

    provider.replies = [call("sync_tool"), call("sync_tool"), call("route"), "Done"]
    turn = Turn(sdk.agent(sync_tool, route))
    await turn.answer()
    assert provider.requests[-1].said("tool") == ["kim", "kim", "t2"]
    assert turn.handed_over == [("sales", "Hi")]
    turn.steps = {"journal": turn.steps["journal"], "agent/reply-0": turn.steps["agent/reply-0"]}
    provider.replies = [call("sync_tool"), "Done"]
    await turn.answer()
    assert ran[0] != ran[1]
    assert ran[2:] == ran[:2]


async def test_a_result_over_the_limit_is_cut_and_says_so(sdk, provider):
    async def dump() -> list[str]:
        return ["x" * TOOL_RESULT_BYTES]

    provider.replies = [call("dump"), "Done"]
    await Turn(sdk.agent(dump)).answer()
    [result] = provider.requests[1].said("tool")
    assert result.endswith(CUT_MARK)
    assert len(result) == TOOL_RESULT_BYTES


async def test_an_mcp_tool_is_called_once(sdk, provider, refund, tmp_path):
    provider.replies = [call("stock", item="pens"), call("refund", amount=1), "Done"]
    turn = Turn(sdk.agent(guarded=[refund], mcp=tmp_path / "calls"))
    turn.reply(*await turn.waits())
    assert await turn.answer() == "Done"
    assert provider.requests[-1].said("tool") == ["7 pens left", "refunded"]
    assert (tmp_path / "calls").read_text() == "pens\n"


async def test_no_content_is_logged_at_any_level(sdk_and_api, provider, caplog, capfd, tmp_path):
    async def fail(word: str) -> str:
        raise ValueError(word)

    caplog.set_level(logging.DEBUG)
    provider.replies = [
        call("stock", "SECRET", item="SECRET"),
        call("fail", word="SECRET"),
        Reply("SECRET", status=400),
    ]
    with pytest.raises(Exception, match="SECRET"):
        await Turn(sdk_and_api.agent(fail, mcp=tmp_path / "calls"), "SECRET").attempt()
    assert "SECRET" not in caplog.text + "".join(capfd.readouterr())


async def test_cancelling_does_not_wait_for_a_sync_tool(sdk, provider):
    loop, began, released, ended = asyncio.get_running_loop(), asyncio.Event(), threading.Event(), threading.Event()

    def block() -> str:
        loop.call_soon_threadsafe(began.set)
        released.wait(20)
        ended.set()
        return "late"

    provider.replies = [call("block")]
    await Turn(sdk.agent(block)).attempt(until=began)
    assert not ended.is_set()
    released.set()
