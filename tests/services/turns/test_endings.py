"""What a turn's facts say of how it ended and what it spent, and who sees an exception's text."""

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from tests.system import answer, running, said
from turnkeep.worker import App

SECRET = "postgresql://app:secret@db"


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


@pytest.fixture
async def broken(settings_on):
    async def stream(messages, info):
        yield {0: DeltaToolCall("connect", "{}")}

    async def connect() -> str:
        raise RuntimeError(SECRET)

    app = App([Agent(FunctionModel(stream_function=stream), name="support", tools=[connect])])
    async with running(settings_on("sqlite"), app) as system:
        yield await system.tenant()


async def test_an_exceptions_text_is_for_operators_and_admins_on_every_path(broken):
    chat = await said(broken.as_person("kim"), turn_id="one", data_subject="c-7")
    fork = await chat.fork("Again")
    await answer(chat.fork("Again", turn_id=fork.id))
    for chat_id in (chat.id, fork.chat_id):
        for name, sees in {"kim": False, "olga": True, "ada": True}.items():
            seen = broken.as_person(name).chat(chat_id)
            failed = await seen.turn("one", reason="Ticket").result()
            assert (failed.error_code, SECRET in (failed.error_detail or "")) == ("agent_error", sees)
            pages = await seen.read(reason="Ticket"), await seen.log(reason="Ticket"), failed
            for shown in (*map(repr, pages), await seen.export("json", reason="Ticket")):
                assert (SECRET in shown) == sees
            assert sees or SECRET not in await seen.export()
    exported = [each async for each in broken.export_subject("c-7", reason="Asked")]
    assert {each.kind for each in exported if SECRET in repr(each)} >= {"turn", "log"}
