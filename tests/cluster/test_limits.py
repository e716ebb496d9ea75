import asyncio
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic_ai import Agent

from tests.fake_provider import FakeProvider
from tests.system import Clock, answer, running, said
from turnkeep import Invalid, RateLimited
from turnkeep.worker import App


def refusals(ends):
    assert all(isinstance(end, RateLimited) for end in ends if isinstance(end, Exception)), ends
    return [end for end in ends if isinstance(end, Exception)]


async def test_turns_that_start_at_once_stay_within_the_limit_on_running_turns(system):
    acme = await system.tenant(max_running_turns=2)
    kim, gate = acme.as_person("kim"), acme.name
    ends = await asyncio.gather(*(kim.start("support", f"hold {gate}") for _ in range(5)), return_exceptions=True)
    assert len(refusals(ends)) == 3
    turns = [end for end in ends if not isinstance(end, Exception)]
    queued = await kim.chat(turns[0].chat_id).send("Next", if_busy="queue")  # it adds no running turn
    system.script.open(gate)
    await asyncio.gather(*(turn.result() for turn in (*turns, queued)))
    assert await answer(kim.start("support", "Hi")) == "Echo: Hi"


async def test_each_person_has_so_many_turns_a_minute_and_the_tenant_so_much_a_day(new_settings):
    clock = Clock()
    clock.frozen = datetime.now(UTC).replace(hour=23, minute=0, second=0, microsecond=0).timestamp()
    async with (
        FakeProvider() as provider,
        running(new_settings(clock=clock), App([Agent(provider.pydantic_model(), name="support")])) as system,
    ):
        acme = await system.tenant(turns_per_minute=2)
        kim = acme.as_person("kim")
        await answer(kim.start("support", "Hi", turn_id="first"))
        clock.advance(timedelta(seconds=20))
        ends = await asyncio.gather(*(said(kim) for _ in range(3)), return_exceptions=True)
        assert [refusal.retry_after for refusal in refusals(ends)] == [40, 40]
        outcome = await (await kim.by_signal.start("support", "Hi")).sent.outcome()
        assert (outcome.code, outcome.retry_after) == ("rate_limited", 40)
        assert await answer(kim.start("support", "Hi", turn_id="first")) == "Hello"  # a repeat is no new turn
        await said(acme.as_person("lee"))
        clock.advance(timedelta(seconds=40))
        cost = (await (await said(kim)).facts()).usage.cost

        settings = await acme.configure(turns_per_minute=None, daily_spending=2 * cost)
        assert settings.daily_spending == 2 * cost
        chat = await said(kim)
        await answer(chat.send("More"))
        with pytest.raises(RateLimited, match="spending") as refused:
            await chat.send("And more")
        assert refused.value.retry_after == 59 * 60
        clock.advance(timedelta(minutes=59))
        await answer(chat.send("A new day"))
        await answer(chat.send("And a new count"))


@pytest.mark.parametrize("value", [0, -1, True, "many", float("nan"), Decimal("Infinity")])
@pytest.mark.parametrize("setting", ["max_running_turns", "daily_spending"])
async def test_a_limit_that_makes_no_sense_is_refused(sqlite_system, setting, value):
    with pytest.raises(Invalid, match=setting):
        await sqlite_system.tenant(**{setting: value})
