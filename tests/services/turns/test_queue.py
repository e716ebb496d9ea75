"""What becomes of queued turns when something overtakes, stops or outlasts them."""

import asyncio
from datetime import timedelta

import pytest

from tests.scripted import prompts_in
from tests.services.privacy.conftest import clock, clocked_postgres, clocked_sqlite, system  # noqa: F401
from tests.system import answer, said, unique
from turnkeep import Busy
from turnkeep.core.stream import text_of


async def streamed(turn):
    return text_of([event async for event in turn.stream()])


async def test_an_interrupt_runs_first_and_the_queued_turns_follow_it(system, kim):  # noqa: F811
    word = unique("word")
    chat = kim.chat((await kim.start("support", f"hold {word}")).chat_id)
    older = [await chat.send(text, if_busy="queue") for text in ("pin: tea", f"last {word}")]
    readers = asyncio.gather(*map(streamed, older))
    assert await answer(chat.send("say Now", if_busy="interrupt")) == "Now"
    assert await readers == ["Echo: pin: tea", f"Echo: last {word}"]
    page, order = await chat.read(), [f"hold {word}", "say Now", "pin: tea", f"last {word}"]
    assert [(turn.number, turn.message) for turn in page.turns] == list(enumerate(order, 1))
    assert (page.latest_turn, [(pin.id, pin.text) for pin in page.pins]) == (older[1].id, [(3, "tea")])
    given = prompts_in(system.script.requests_with(f"last {word}")[0])
    assert [text.splitlines()[-1] for text in given[-4:]] == order


async def test_a_queued_pin_that_is_stopped_pins_nothing(system, kim):  # noqa: F811
    word = unique("word")
    first = await kim.start("support", f"hold {word}")
    chat = kim.chat(first.chat_id)
    await (await chat.send("pin: wrong fact", if_busy="queue")).stop()
    system.script.open(word)
    await answer(chat.send(f"then {word}", if_busy="queue"))
    assert await chat.pins() == []
    assert "<pinned>" not in repr(system.script.requests_with(f"then {word}"))


@pytest.mark.parametrize("queued_is_stopped", [True, False])
async def test_a_waiting_turn_that_has_expired_gives_way_with_no_sweep(system, clock, queued_is_stopped):  # noqa: F811
    acme = await system.tenant(retention=timedelta(days=10))
    chat = await said(acme.as_person("kim"), "refund 42")
    clock.advance(timedelta(days=6))
    queued = await chat.send("say Queued", if_busy="queue")
    if queued_is_stopped:
        await queued.stop()
    clock.advance(timedelta(days=6))
    if not queued_is_stopped:
        with pytest.raises(Busy):
            await chat.send("say Next")
        assert (await queued.result()).answer == "Queued"
    assert await answer(chat.send("say Next")) == "Next"
