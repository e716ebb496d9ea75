import asyncio
from decimal import Decimal

import pytest

from tests.agents.turns import Turn
from tests.fake_provider import Reply
from turnkeep.agents.failures import TurnFailed
from turnkeep.agents.remote.adapter import Remote
from turnkeep.core.carrying import Pair
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.usage import Usage
from turnkeep.core.window import Window

FAULTS = {
    "HTTP 429": Reply("Slow down", status=429),
    "HTTP 503": Reply(status=503),
    "broke": Reply("Wrong", ending="drop"),
    "ended before": Reply("Wrong", ending="early"),
    "timed out": Reply("Wrong", ending="hang"),
}


def remote(provider, **options):
    return Remote(provider.url, "gpt-4o", backoff=0.001, **options)


async def test_it_is_sent_the_earlier_turns_and_its_answer_is_priced(provider):
    provider.replies = [Reply(["Hel", "lo\ud83d", "\ude00"], reasoning="Hmm")]
    agent = Remote(f" {provider.url}/chat/completions/", "gpt-4o", api_key="key\n", instructions="Be brief.")
    turn = Turn(agent, "Two", window=Window([Pair(1, 0, "One", "1")]))
    for _ in range(2):
        assert await turn.answer() == "Hello😀"
    assert (turn.run.answer.draft.reasoning, turn.run.usage) == ("Hmm", Usage(1, 100, 10, Decimal("0.00035")))
    [request] = provider.requests
    assert request.headers["authorization"] == "Bearer key"
    assert request.said("system") == ["Be brief."]
    assert request.messages[1:] == [("user", "One"), ("assistant", "1"), ("user", "Two")]


async def test_the_openai_account_in_the_environment_is_not_sent_to_it(provider, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "SECRET")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: SECRET")
    assert (await Turn(remote(provider)).complete("Write a title.", "Hi", 30))[0] == "Hello"
    assert "SECRET" not in str(provider.requests[0].headers)


@pytest.mark.parametrize("why", FAULTS)
async def test_a_passing_fault_is_retried_a_few_times(provider, why):
    provider.replies = [FAULTS[why]]
    with pytest.raises(TurnFailed, match=why):
        await Turn(remote(provider, attempts=2, timeout=1.5 if why == "timed out" else 30), retry_seconds=60).attempt()
    assert len(provider.requests) == 2


async def test_a_retry_takes_back_the_partial_text(provider):
    provider.replies = [FAULTS["broke"], FAULTS["HTTP 429"], "Hello"]
    turn = Turn(remote(provider), retry_seconds=60)
    assert await turn.answer() == "Hello"
    told = [("text", "Wrong"), ("rewind", ""), ("retrying", ""), ("retrying", ""), ("text", "Hello")]
    assert [(event.type, event.text) for event in turn.events] == told


async def test_a_refusal_fails_at_once(provider):
    provider.replies = [Reply("Bad key", status=401)]
    with pytest.raises(TurnFailed, match=r"HTTP 401\. Bad key"):
        await Turn(remote(provider)).attempt()
    assert len(provider.requests) == 1


async def test_cancelling_closes_the_connection(provider):
    provider.replies = [Reply("Hel", ending="hang")]
    await Turn(remote(provider)).attempt(until=provider.hanging)
    await asyncio.wait_for(provider.hung_up.wait(), 10)
    assert len(provider.requests) == 1


def test_a_url_without_a_scheme_is_refused():
    with pytest.raises(Misconfigured, match="http://"):
        Remote("localhost:8000/v1", "model")
