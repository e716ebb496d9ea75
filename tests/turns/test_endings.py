"""What a turn's facts say of how it ended and what it spent."""

from tests.system import said


async def test_a_waiting_turn_shows_what_it_has_spent_and_nothing_is_counted_twice(acme, kim):
    chat = await said(kim, "refund 42", turn_id="one")
    waiting = await chat.turn("one").facts()
    assert waiting.usage == (await chat.facts()).usage
    assert (waiting.usage.requests, waiting.usage.tokens > 0) == (1, True)
    olga = acme.as_person("olga")
    await olga.approve((await olga.requests()).rows[0].id)
    done = await chat.turn("one").result()
    assert (done.usage.requests, done.usage) == (2, (await chat.facts()).usage)
    await (await chat.send("refund 43", turn_id="two")).settled()
    await chat.stop()
    assert ((await chat.turn("two").facts()).usage.requests, (await chat.facts()).usage.requests) == (1, 3)


async def test_the_end_of_a_stream_says_how_the_turn_ended(kim):
    for message, ending in {"Hi": ("done", "complete", None), "fail badly": ("failed", None, "agent_error")}.items():
        turn = await kim.start("support", message)
        end, facts = [event async for event in turn.stream()][-1], await turn.facts()
        assert (end.state, end.finish, end.error_code) == (facts.state, facts.finish, facts.error_code) == ending


async def test_a_queued_turn_whose_sender_has_lost_access_says_so(kim, lee):
    chat = await said(kim, "refund 42")
    await chat.share(person="lee")
    queued = await lee.chat(chat.id).send("Hi", if_busy="queue")
    await chat.unshare(person="lee")
    await chat.stop()
    assert (await chat.turn(queued.id).result()).error_code == "access_lost"
