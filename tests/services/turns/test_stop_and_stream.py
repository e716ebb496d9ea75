import asyncio

import pytest
from pydantic_ai.messages import TextPart

from tests.system import answer, running, said, unique
from turnkeep.core.carrying import STOPPED_MARK
from turnkeep.core.stream import text_of
from turnkeep.worker import App


def answers_in(messages):
    return [part.content for message in messages for part in message.parts if isinstance(part, TextPart)]


async def test_a_stopped_turn_keeps_its_partial_answer_and_the_queued_one_runs(system, kim):
    text = unique("text")
    turn = await kim.start("support", f"hold {unique('gate')}")
    await anext(turn.stream())
    queued = await kim.chat(turn.chat_id).send(text, if_busy="queue")
    await turn.stop()
    stopped = await turn.result()
    assert (stopped.state, stopped.answer, stopped.usage.cost) == ("cancelled", "Thinking", None)
    await queued.result()
    assert answers_in(system.script.requests_with(text)[0]) == [f"Thinking\n\n{STOPPED_MARK}"]


@pytest.mark.parametrize("verb", ["hush", "blank"])
async def test_a_turn_stopped_before_its_first_word_is_never_carried_as_empty(system, kim, verb):
    gate, text = unique("gate"), unique("text")
    turn = await kim.start("support", f"{verb} {gate}")
    await system.script.reached(gate)
    if verb == "blank":
        assert (await anext(turn.stream())).text == "\n\n"
    chat = kim.chat(turn.chat_id)
    await chat.stop()
    await answer(chat.send(text))
    assert answers_in(system.script.requests_with(text)[0]) == [STOPPED_MARK]


async def test_a_queued_or_waiting_turn_can_be_stopped(acme, kim):
    waiting = await kim.start("support", "refund 5")
    assert (await waiting.settled()).state == "waiting"
    chat = kim.chat(waiting.chat_id)
    dropped, kept = [await chat.send(text, if_busy="queue") for text in ("say No", "say Yes")]
    await dropped.stop()
    await waiting.stop()
    await kept.result()
    assert [(turn.state, turn.answer) for turn in (await chat.read()).turns] == [
        ("cancelled", ""),
        ("cancelled", ""),
        ("done", "Yes"),
    ]
    assert (await acme.as_person("olga").requests()).rows == []


@pytest.mark.slow
async def test_a_stop_that_races_the_end_leaves_one_final_state(system, kim):
    async def race(chat, delay):
        gate = unique("gate")
        turn = await chat.send(f"hold {gate}")
        await system.script.reached(gate)
        asyncio.get_running_loop().call_later(delay, system.script.open, gate)
        await turn.stop()
        first = await turn.result()
        events = [event async for event in turn.stream()]
        assert (events[-1].state, text_of(events)) == (first.state, first.answer)
        assert first.state == "cancelled" or first.answer == "Thinking and done"
        return first

    async def races():
        chat = await said(kim)
        results = [await race(chat, step * 0.008) for step in range(10)]
        assert (await chat.read()).turns[1:] == results

    await asyncio.gather(*(races() for _ in range(10)))


async def test_a_reader_rejoins_at_any_offset_and_a_stop_ends_the_generator(new_settings):
    closed = asyncio.Event()

    async def counter(message):
        try:
            for number in range(10_000):
                yield f"{number},"
                await asyncio.sleep(0.01)
        finally:
            closed.set()

    async with running(new_settings(), App([counter])) as system:
        kim = (await system.tenant()).as_person("kim")
        turn, seen = await kim.start("counter", "count"), []
        async for event in turn.stream():
            seen.append(event)
            if len(seen) == 5:
                break
        async for event in kim.chat(turn.chat_id).turn(turn.id).stream(offset=seen[-1].offset):
            seen.append(event)
            if len(seen) == 7:
                await turn.stop()
        await closed.wait()
        stored = (await turn.result()).answer
        assert text_of(seen) == stored == "".join(f"{n}," for n in range(stored.count(",")))
        assert [event.offset for event in seen[:-1]] == list(range(1, len(seen)))
