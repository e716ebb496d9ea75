import pytest

from tests.scripted import SYSTEM_PROMPT, prompts_in
from tests.system import answer, said, unique
from turnkeep import AlreadyExists, Busy, Forbidden, NotFound
from turnkeep.core.stream import text_of


async def test_a_fork_is_a_new_chat_of_whoever_forks_with_the_subject_and_no_shares(system, kim, lee):
    text = unique("text")
    chat = await said(kim, "pin: I am vegan", turn_id="one", data_subject="c-7")
    await answer(chat.send("pin: I am in a hurry"))
    await chat.share(person="lee")
    turn = await lee.chat(chat.id).fork(text, after="one")
    await turn.result()

    fork = lee.chat(turn.chat_id)
    page, original = await fork.read(), await chat.read()
    assert (page.owner, page.forked_from, page.data_subject, await fork.shares()) == ("lee", chat.id, "c-7", [])
    assert [turn.message for turn in page.turns] == ["pin: I am vegan", text]
    assert page.turns[0].created_at == original.turns[0].created_at
    assert [pin.text for pin in page.pins] == ["I am vegan"]
    assert len(original.turns) == 2
    [request] = system.script.requests_with(text)
    assert "hurry" not in repr(request)
    assert repr(request).count(SYSTEM_PROMPT) == 1
    assert text_of([event async for event in fork.turn("one").stream()]) == "Echo: pin: I am vegan"
    with pytest.raises(Forbidden):
        await kim.chat(fork.id).read()


async def test_a_fork_needs_an_ended_turn_and_may_be_repeated_or_forked(system, kim):
    text = unique("text")
    chat = await said(kim, "First", turn_id="one")
    held = await chat.send(f"hold {unique('gate')}")
    with pytest.raises(Busy):
        await chat.fork("Hi", after=held.id)
    with pytest.raises(NotFound):
        await chat.fork("Hi", after="no-such-turn")
    forks = [await chat.fork("Second", turn_id="fork") for _ in range(2)]
    assert forks[0].chat_id == forks[1].chat_id
    await forks[0].result()
    await answer(kim.chat(forks[0].chat_id).fork(text, after="one", agent="sales"))
    assert prompts_in(system.script.requests_with(text)[0]) == ["First", text]
    await held.stop()


async def test_a_fork_copies_large_turns_whole(kim):
    large = "é" * 500_000
    chat = await said(kim, large)
    for _ in range(3):
        await answer(chat.send(large))
    turn = await chat.fork("say Done")
    await turn.result()
    turns = (await kim.chat(turn.chat_id).read()).turns
    assert [turn.answer == f"Echo: {large}" for turn in turns] == [True] * 4 + [False]


async def test_a_forks_turn_id_is_not_taken_for_a_fork_from_another_turn(kim):
    chat = await said(kim, "First", turn_id="one")
    await answer(chat.send("Second", turn_id="two"))
    forks = [await chat.fork("What if", after="one", turn_id="fork") for _ in range(2)]
    assert forks[0].chat_id == forks[1].chat_id
    with pytest.raises(AlreadyExists):
        await chat.fork("What if", after="two", turn_id="fork")


async def test_pinning_a_fact_again_does_not_take_it_from_the_turns_between(kim):
    chat = await said(kim, "pin: I am vegan", turn_id="one")
    for _ in range(2):
        await answer(chat.send("pin: I am vegan"))
    fork = kim.chat((await chat.fork("Lunch?", after="one")).chat_id)
    assert [pin.text for pin in await fork.pins()] == ["I am vegan"]
    [pin] = await chat.pins()
    await chat.remove_pin(pin.id)
    assert await chat.pins() == []
