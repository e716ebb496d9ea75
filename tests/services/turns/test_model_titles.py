import asyncio

import pytest

from tests.system import answer, eventually, said


@pytest.fixture
async def kim(system):
    yield (await system.tenant(titles="model")).as_person("kim")
    system.script.title = "A model's title"


async def title_is_logged(chat):
    await eventually(lambda: _rows(chat))


async def _rows(chat):
    return (await chat.log()).rows


@pytest.mark.parametrize(
    ("reply", "title"),
    [('"Trip plan"\nHope that helps!', "Trip plan"), ("<think>Hmm", None), ("", None), (ValueError("down"), None)],
)
async def test_the_model_titles_a_chat_or_the_opening_words_stand(system, kim, reply, title):
    system.script.title = reply
    chat = await said(kim, "Where shall we go?")
    await title_is_logged(chat)
    [row] = (await kim.list()).rows
    assert (row.title, row.title_by_model) == (title or "Where shall we go?", title is not None)


async def test_the_title_is_metered_and_logged_on_the_first_turn_alone(kim):
    chat = await said(kim)
    await title_is_logged(chat)
    await answer(chat.send("More"))
    page = await chat.read()
    assert [turn.usage.requests for turn in page.turns] == [2, 1] and page.usage.requests == 3
    assert [(entry.kind, entry.turn_id) for entry in await _rows(chat)] == [("title", page.turns[0].id)]


@pytest.mark.parametrize("renames", [True, False])
async def test_a_pending_title_delays_no_token_loses_to_a_rename_and_is_no_activity(system, kim, renames):
    may_reply = asyncio.Event()

    async def slowly():
        await may_reply.wait()
        return "Late title"

    system.script.title = slowly
    chat = await said(kim)
    await chat.mark_read()
    [before] = (await kim.list()).rows
    if renames:
        await chat.rename("My own")
    may_reply.set()
    await title_is_logged(chat)
    await chat.pin()
    await chat.archive()
    [after] = (await kim.list(archived=True)).rows
    assert after.title == ("My own" if renames else "Late title")
    assert (after.unread, after.last_activity) == (False, before.last_activity)
