"""Providers fail, and turns outlast it."""

import asyncio
import time
from datetime import timedelta

import pytest
from pydantic_ai.models.fallback import FallbackModel

from tests.agents.cases.helpers import busy, call, events_of, first_event
from tests.agents.parity.fixtures import kinds
from tests.agents.parity.kinds import BOTH_SDKS, EVERY_KIND, THREE_KINDS, Kind
from tests.fake_provider import FakeProvider, Reply
from turnkeep import idempotency_key
from turnkeep.core.stream import text_of

AN_HOUR = {"retry_for": timedelta(hours=1)}


def pauses_in(events):
    return [event.seconds for event in events if event.type == "retrying"]


@kinds(*EVERY_KIND)
async def test_a_turn_outlasts_every_passing_status_and_charges_once(kind, desk):
    charges = []

    async def charge() -> str:
        charges.append(1)
        return "charged"

    failures = {str(status): Reply(status=status) for status in (408, 429, 529)}
    failures["502"] = Reply(status=502, body="<html>Bad gateway</html>")
    has_tools, messages = kind.sdk != "remote", list(failures)

    def reply(request):
        if has_tools and not request.said("tool"):
            return call("charge")
        return failures.pop(request.said("user")[-1], "Paid.")

    kind.provider.replies = [reply]
    await desk.serve(kind.agent(charge))

    for turn in [await desk.start(message) for message in messages]:
        assert await desk.answer(turn) == "Paid."
        assert len(pauses_in(await events_of(turn))) == 1
    assert len(charges) == (len(messages) if has_tools else 0)


@kinds(*EVERY_KIND)
@pytest.mark.parametrize("ending", ["drop", "early", "hang"])
async def test_a_stream_that_breaks_or_falls_silent_is_taken_back_and_tried_again(kind, desk, ending):
    kind.model_options = {"timeout": 0.3} if ending == "hang" else {}
    kind.provider.replies = [Reply("Take two tab", ending=ending), "Take one tablet."]
    await desk.serve(kind.agent())
    turn = await desk.start()

    assert await desk.answer(turn) == "Take one tablet."
    events = await events_of(turn)
    assert text_of(events) == "Take one tablet."
    assert 0.25 <= pauses_in(events)[0] <= 0.5


@kinds("pydantic-responses", "pydantic-anthropic", "agents-responses")
async def test_an_error_within_a_stream_is_tried_again(kind, desk):
    kind.provider.replies = [Reply("Take two tab", finish="error"), "Take one tablet."]
    await desk.serve(kind.agent())

    assert await desk.answer(await desk.start()) == "Take one tablet."


@kinds("pydantic-chat")
async def test_pauses_double(kind, desk):
    kind.provider.replies = [Reply(status=500)]
    await desk.serve(kind.agent())
    turn, pauses = await desk.start(), []

    async for event in turn.stream():
        if len(pauses := pauses + pauses_in([event])) == 3:
            break

    assert [0.25 * 2**index <= pause <= 0.5 * 2**index for index, pause in enumerate(pauses)] == [True] * 3


@pytest.mark.slow
async def test_a_long_pause_is_kept_and_then_the_turn_goes_on(open_desk):
    async def outlasts(kind_name):
        times, charges = [], []

        async def charge() -> str:
            charges.append(1)
            return "charged"

        def timed(reply):
            return lambda request: times.append(time.time()) or reply

        before = [] if kind_name.startswith("remote") else [call("charge")]
        async with FakeProvider(*before, timed(busy(429, 6)), timed("Paid.")) as provider, open_desk() as desk:
            await desk.serve(Kind.named(kind_name, provider).agent(charge))
            turn = await desk.start()
            assert await desk.answer(turn) == "Paid."
            assert pauses_in(await events_of(turn)) == [6]
            assert times[1] - times[0] > 5.9
            assert (len(charges), len(provider.requests)) == (len(before), len(before) + 2)

    await asyncio.gather(*map(outlasts, [*THREE_KINDS, "pydantic-anthropic", "pydantic-google"]))


@kinds(*THREE_KINDS)
async def test_a_long_pause_holds_no_slot_and_can_be_stopped(kind, desk):
    kind.provider.replies = [busy(429, 300), "Hello."]
    await desk.serve(kind.agent(), worker_options={"max_concurrent_activities": 1}, **AN_HOUR)
    paused = await desk.start()
    assert (await first_event(paused, "retrying")).seconds == 300

    assert await desk.answer(await desk.start()) == "Hello."
    assert (await paused.facts()).state == "running"
    await paused.stop()
    assert (await desk.ended(paused)).state == "cancelled"
    assert await desk.answer(await desk.chats[0].send("Are you back?")) == "Hello."
    assert len(kind.provider.requests) == 3


@kinds(*THREE_KINDS)
async def test_a_short_pause_can_be_stopped(kind, desk):
    kind.provider.replies = [busy(429, 4)]
    await desk.serve(kind.agent())
    turn = await desk.start()
    await first_event(turn, "retrying")

    await turn.stop()

    assert (await desk.ended(turn)).state == "cancelled"


@kinds(*THREE_KINDS)
@pytest.mark.parametrize("reply", [Reply(status=503), busy(429, 3600)], ids=["in time", "at once"])
async def test_a_provider_that_stays_down_fails_the_turn(kind, desk, reply):
    kind.provider.replies = [reply]
    await desk.serve(kind.agent(), retry_for=timedelta(seconds=0.6))

    result = await desk.say()

    assert (result.state, result.error_code, result.finish) == ("failed", "provider_unavailable", None)
    assert (await events_of(desk.chat.turn(result.id)))[-1].error_code == "provider_unavailable"


@kinds(*THREE_KINDS, "pydantic-google")
async def test_a_refusal_is_not_tried_again(kind, desk):
    await desk.serve(kind.agent())
    for count, status in enumerate((400, 401, 404), 1):
        kind.provider.replies = [Reply("No", status=status)]

        assert (await desk.say()).error_code == "provider_refused"
        assert len(kind.provider.requests) == count


@kinds("pydantic-chat")
async def test_a_fallback_has_its_chance_before_each_pause(kind, desk):
    kind.provider.replies = [busy(503), busy(503), busy(503), "From the second."]
    await desk.serve(kind.agent(model=FallbackModel(kind.model("gpt-4o"), kind.model("gpt-4o-mini"))))
    turn = await desk.start()

    assert await desk.answer(turn) == "From the second."
    assert [request.model for request in kind.provider.requests] == ["gpt-4o", "gpt-4o-mini"] * 2
    assert len(pauses_in(await events_of(turn))) == 1


@kinds("remote-chat")
@pytest.mark.parametrize(
    "reply",
    [Reply("Half", finish="error"), Reply(), Reply(" \n"), Reply(reasoning="Hmm."), Reply("<think>Hmm.</think>")],
    ids=["error", "empty", "blank", "reasoning", "inline reasoning"],
)
async def test_a_remote_agent_that_gives_no_answer_has_three_tries(kind, desk, reply):
    kind.model_options, kind.provider.replies = {"backoff": 0.01}, [reply, reply, reply, reply, "Hello."]
    await desk.serve(kind.agent())

    result = await desk.say()
    assert (result.state, result.error_code, len(kind.provider.requests)) == ("failed", "provider_unavailable", 3)
    assert (await desk.say()).answer == "Hello."


@kinds("remote-chat")
async def test_a_remote_agent_keeps_to_its_own_number_of_attempts(kind, desk):
    kind.model_options, kind.provider.replies = {"attempts": 2, "backoff": 0.01}, [Reply(status=503)]
    await desk.serve(kind.agent())

    assert (await desk.say()).error_code == "provider_unavailable"
    assert len(kind.provider.requests) == 2


@kinds(*BOTH_SDKS)
async def test_a_retry_goes_on_from_the_finished_steps(kind, desk):
    keys = []

    async def charge() -> str:
        keys.append(idempotency_key())
        return "charged"

    kind.provider.replies = [call("charge", "Charging."), busy(429, 60), Reply(status=402), "Paid."]
    await desk.serve(kind.agent(charge), retry_for=timedelta(seconds=1))
    failed = await desk.say()
    assert failed.error_code == "provider_unavailable"
    assert (await desk.ended(await desk.chat.retry())).error_code == "provider_refused"

    result = await desk.ended(await desk.chat.retry())

    assert (result.answer, result.retry_of) == ("Charging.\n\nPaid.", failed.id)
    assert (len(keys), len(kind.provider.requests)) == (1, 4)
    assert (failed.usage.input_tokens, result.usage.input_tokens) == (100, 100)


@kinds("pydantic-chat")
async def test_a_tool_that_failed_its_turn_has_the_same_key_in_the_retry_and_another_in_a_new_turn(kind, desk):
    keys = []

    async def charge() -> str:
        keys.append(idempotency_key())
        if len(keys) == 1:
            raise ConnectionError("The bank's reply was lost.")
        return "charged"

    kind.provider.replies = [Reply(calls=[("charge", {})]), "Paid."] * 2
    await desk.serve(kind.agent(charge))
    assert (await desk.say("Pay")).error_code == "agent_error"

    assert await desk.answer(await desk.chat.retry()) == "Paid."
    assert (await desk.say("Pay")).answer == "Paid."
    assert keys[0] == keys[1] != keys[2]


@kinds(*BOTH_SDKS)
async def test_a_failed_turn_can_be_retried_after_later_turns(kind, desk):
    charges = []

    async def charge() -> str:
        charges.append(1)
        return "charged"

    kind.provider.replies = [call("charge"), Reply(status=402), "Hello.", "Paid."]
    await desk.serve(kind.agent(charge))
    failed = await desk.say("Pay")
    await desk.say("Anyone there?")

    assert await desk.answer(await desk.chat.retry(failed.id)) == "Paid."
    assert (charges, kind.provider.requests[-1].said("tool")) == ([1], ["charged"])


@kinds(*BOTH_SDKS)
async def test_a_denial_holds_in_a_retry(kind, desk):
    refunds = []

    async def refund() -> str:
        refunds.append(1)
        return "refunded"

    kind.provider.replies = [call("refund"), Reply(status=402), "Sorry."]
    await desk.serve(kind.agent(refund, approval={refund: True}))
    turn = await desk.start()
    await desk.olga.deny((await desk.request(turn)).id)
    assert (await desk.ended(turn)).state == "failed"
    await desk.serve(kind.agent(refund))

    assert await desk.answer(await desk.chat.retry()) == "Sorry."
    assert refunds == []
