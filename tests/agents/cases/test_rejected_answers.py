"""Text streams unless something may yet reject it, and rejected text is given to no reader."""

import asyncio

import agents
import pydantic_ai
import pytest
from pydantic_ai.capabilities import Hooks

from tests.agents.cases.helpers import all_that_is_shown, call, events_of, first_event
from tests.agents.parity.desk import PATIENCE_SECONDS
from tests.agents.parity.fixtures import kinds
from tests.agents.parity.kinds import BOTH_SDKS, EVERY_KIND, THREE_KINDS
from tests.fake_provider import Reply
from turnkeep.core.stream import text_of

SECRET = "swordfish"
LEAK = Reply(["The password is ", SECRET])


def checked(kind, by="the usual means", *tools, before_the_verdict=None, **options):
    async def is_leak(output):
        await (before_the_verdict() if before_the_verdict else asyncio.sleep(0.1))  # time for text to reach a reader
        return SECRET in output

    async def validate(output: str) -> str:
        if await is_leak(output):
            raise pydantic_ai.ModelRetry("Tell no passwords.")
        return output

    async def check_response(context, *, request_context, response):
        await validate(response.text or "")
        return response

    @agents.output_guardrail
    async def guardrail(context, agent, output):
        return agents.GuardrailFunctionOutput(output, await is_leak(output))

    if not kind.is_pydantic:
        agent = kind.agent(*tools, name="guarded", output_guardrails=[guardrail], **options)
        return kind.agent(handoffs=[agent]) if by == "the specialist's guardrail" else agent
    if by == "an output function":
        return kind.agent(output_type=pydantic_ai.TextOutput(validate))
    if by == "a hook":
        return kind.agent(capabilities=[Hooks(after_model_request=check_response)])
    agent = kind.agent(*tools, **options)
    agent.output_validator(validate)
    return agent


@pytest.mark.parametrize(
    ("kind", "by", "error_code"),
    [
        ("pydantic-chat", "a validator", "output_rejected"),
        ("pydantic-anthropic", "an output function", "output_rejected"),
        ("pydantic-responses", "a hook", "output_rejected"),
        ("agents-chat", "a guardrail", "guardrail"),
        ("agents-responses", "the specialist's guardrail", "guardrail"),
    ],
    indirect=["kind"],
)
async def test_no_reader_is_given_a_rejected_answer(kind, by, error_code, desk):
    kind.provider.replies = [*([call("transfer_to_guarded")] if "specialist" in by else []), LEAK]
    await desk.serve(checked(kind, by))
    turn = await desk.start()

    live = await events_of(turn)

    assert SECRET not in "".join(event.text for event in live)
    assert live[-1].error_code == error_code
    assert SECRET not in await all_that_is_shown(desk.kim, turn)
    kind.provider.replies, asked = ["Hello."], len(kind.provider.requests)
    await desk.say()
    assert SECRET not in str(kind.provider.requests[asked].body)


@kinds("pydantic-chat")
@pytest.mark.parametrize("stream", [None, True])
async def test_a_later_reader_gets_only_the_answer_that_passed(kind, desk, stream):
    kind.provider.replies = [LEAK, "I cannot say."]
    await desk.serve(checked(kind), stream=stream)
    turn = await desk.start()

    live = await events_of(turn)

    assert (await desk.answer(turn), text_of(live)) == ("I cannot say.", "I cannot say.")
    assert stream or SECRET not in "".join(event.text for event in live)
    assert SECRET not in await all_that_is_shown(desk.kim, turn)


@kinds(*BOTH_SDKS)
async def test_with_stream_true_text_comes_before_the_verdict_and_is_taken_back(kind, desk):
    was_read, live = asyncio.Event(), []
    kind.provider.replies = [LEAK]
    await desk.serve(checked(kind, before_the_verdict=was_read.wait), stream=True)
    turn = await desk.start()

    async with asyncio.timeout(PATIENCE_SECONDS):
        async for event in turn.stream():
            live.append(event)
            if SECRET in text_of(live):
                was_read.set()

    assert (live[-1].state, text_of(live)) == ("failed", "")
    assert SECRET not in await all_that_is_shown(desk.kim, turn)


@kinds(*BOTH_SDKS)
async def test_an_answer_that_is_stopped_before_its_verdict_is_not_shown(kind, desk):
    is_checking = asyncio.Event()

    async def for_ever():
        is_checking.set()
        await asyncio.Future()

    kind.provider.replies = [LEAK]
    await desk.serve(checked(kind, before_the_verdict=for_ever))
    turn = await desk.start()
    await asyncio.wait_for(is_checking.wait(), PATIENCE_SECONDS)
    await turn.stop()

    assert (await desk.ended(turn)).state == "cancelled"
    assert SECRET not in await all_that_is_shown(desk.kim, turn)


@kinds("agents-chat")
async def test_an_answer_that_outruns_its_input_guardrail_is_not_shown(kind, desk):
    has_answered = asyncio.Event()

    @agents.input_guardrail
    async def slow(context, agent, items):
        await has_answered.wait()
        await asyncio.sleep(0.2)  # time for text to reach a reader
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)

    kind.provider.replies = [lambda request: has_answered.set() or LEAK]
    await desk.serve(kind.agent(input_guardrails=[slow]))
    turn = await desk.start()

    assert SECRET not in "".join(event.text for event in await events_of(turn))
    assert SECRET not in await all_that_is_shown(desk.kim, turn)


@kinds(*BOTH_SDKS)
async def test_text_that_was_held_back_over_a_wait_is_in_the_answer(kind, desk):
    async def look_up() -> str:
        return "found"

    kind.provider.replies = [call("look_up", "One moment."), "Found it."]
    await desk.serve(checked(kind, "the usual means", look_up, approval={look_up: True}))
    turn = await desk.start()
    await desk.approve(turn)

    assert await desk.answer(turn) == text_of(await events_of(turn)) == "One moment.\n\nFound it."


@kinds(*EVERY_KIND)
async def test_text_streams_where_nothing_can_reject_it(kind, desk):
    kind.provider.replies = [Reply("Once upon a time", ending="hang")]
    await desk.serve(kind.agent())

    assert (await first_event(await desk.start(), "text")).text == "Once upon a time"


@kinds(*THREE_KINDS)
async def test_with_stream_false_the_answer_comes_in_one_piece(kind, desk):
    kind.provider.replies = [Reply("Half of it", ending="drop"), Reply(["All ", "of it."])]
    await desk.serve(kind.agent(), stream=False)

    live = await events_of(await desk.start())

    assert [event.text for event in live if event.type in ("text", "rewind")] == ["All of it."]


async def test_with_stream_false_a_harness_answers_in_one_piece(desk):
    async def slow(message):
        yield "All "
        await asyncio.sleep(0.1)
        yield "of it."

    await desk.serve(slow, stream=False)

    assert [event.text for event in await events_of(await desk.start()) if event.type == "text"] == ["All of it."]
