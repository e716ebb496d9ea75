"""Every request is counted, and priced as its provider bills it."""

import genai_prices
import pytest

from tests.agents.cases.helpers import call
from tests.agents.parity.fixtures import kinds
from tests.agents.parity.kinds import CHAT_COMPLETIONS, THREE_KINDS
from tests.fake_provider import INPUT_TOKENS, OUTPUT_TOKENS, Reply
from turnkeep import Budget

CLAUDE = "claude-sonnet-5-5"


def list_price(model, provider, read=0, written=0):
    cached = {"cache_read_tokens": read, "cache_write_tokens": written}
    usage = genai_prices.Usage(input_tokens=INPUT_TOKENS + read + written, output_tokens=OUTPUT_TOKENS, **cached)
    return genai_prices.calc_price(usage, model, provider_id=provider).total_price


async def look_up() -> str:
    return "found"


@kinds(*THREE_KINDS, "pydantic-anthropic")
async def test_a_stream_that_breaks_is_counted_and_its_cost_is_unknown(kind, desk):
    kind.provider.replies = [Reply("Take two", ending="drop"), "Take one."]
    await desk.serve(kind.agent())

    usage = (await desk.say()).usage

    assert usage.requests == 2
    if kind.api == "anthropic":  # which reports the input as a stream opens
        assert usage.cost is None or usage.cost > list_price(CLAUDE, "anthropic")
    else:
        assert usage.cost is None


@kinds("remote-chat")
async def test_replies_that_fail_a_turn_are_counted_as_reported(kind, desk):
    kind.model_options, kind.provider.replies = {"backoff": 0.01}, [Reply(reasoning="Hmm.")]
    await desk.serve(kind.agent())

    usage = (await desk.say()).usage

    assert (usage.requests, usage.tokens, usage.cost) == (3, 330, 3 * list_price("gpt-4o", "openai"))


@kinds("pydantic-chat", "pydantic-responses", "agents-chat", "agents-responses")
async def test_a_reply_that_is_cut_before_its_first_word_is_counted_as_reported(kind, desk):
    kind.provider.replies = [Reply(reasoning="Hmm", finish="length")]
    await desk.serve(kind.agent())

    result, made = await desk.say(), len(kind.provider.requests)

    assert result.finish != "complete"
    assert (result.usage.requests, result.usage.cost) == (made, made * list_price("gpt-4o", "openai"))


@kinds(*CHAT_COMPLETIONS)
async def test_a_model_is_priced_under_a_gateways_name_for_it(kind, desk):
    await desk.serve(kind.agent(model="openai/gpt-4o"), budget=Budget(cost=1))

    assert (await desk.say()).usage.cost == list_price("gpt-4o", "openai")


@kinds("pydantic-chat", "agents-chat")
async def test_a_cost_budget_trips_under_a_gateways_name(kind, desk):
    kind.provider.replies = [lambda request: call("look_up")]
    budget = Budget(cost=2 * list_price("gpt-4o", "openai"))
    await desk.serve(kind.agent(look_up, model="openai/gpt-4o"), budget=budget)

    assert (await desk.request(await desk.start())).kind == "budget"
    assert len(kind.provider.requests) == 2


@kinds("pydantic-anthropic", "agents-responses", *CHAT_COMPLETIONS)
async def test_cached_tokens_have_their_own_prices(kind, desk):
    kind.provider.replies = [Reply("Hello.", cache_read=3000, cache_write=5000)]
    await desk.serve(kind.agent(model=CLAUDE if kind.api == "anthropic" else f"anthropic/{CLAUDE}"))

    usage = (await desk.say()).usage

    assert (usage.input_tokens, usage.cost) == (8100, list_price(CLAUDE, "anthropic", read=3000, written=5000))


@kinds(*THREE_KINDS)
@pytest.mark.parametrize(
    ("budget", "error_code"), [(Budget(cost=1), "budget_unpriced"), (Budget(tokens=1000), None)], ids=["cost", "tokens"]
)
async def test_a_model_with_no_price_can_have_a_budget_only_of_tokens(kind, desk, budget, error_code):
    await desk.serve(kind.agent(model="our-own-model"), budget=budget)

    assert (await desk.say()).error_code == error_code


@kinds("pydantic-chat", "agents-chat")
async def test_a_cost_budget_still_trips_after_a_broken_stream(kind, desk):
    kind.provider.replies = [Reply("Half", ending="drop"), lambda request: call("look_up")]
    await desk.serve(kind.agent(look_up), budget=Budget(cost=2 * list_price("gpt-4o", "openai")))

    assert (await desk.request(await desk.start())).kind == "budget"
    assert len(kind.provider.requests) <= 3
