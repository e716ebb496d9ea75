import asyncio

import pytest

from tests.system import answer, said
from turnkeep import Forbidden, NoContentPermission, NotAPerson, NotFound
from turnkeep.core.stream import text_of


async def test_a_chat_streams_answers_and_keeps_them(kim):
    turn = await kim.start("support", "Where is order 42?")
    events = [event async for event in turn.stream()]
    assert text_of(events) == "Echo: Where is order 42?"
    assert (events[-1].type, events[-1].state) == ("end", "done")

    chat = kim.chat(turn.chat_id)
    assert await answer(chat.send("tool 43")) == "Result: found 43"
    page = await chat.read()
    assert page.title == "Where is order 42?"
    assert [(t.sender, t.message, t.answer) for t in page.turns] == [
        ("kim", "Where is order 42?", "Echo: Where is order 42?"),
        ("kim", "tool 43", "Result: found 43"),
    ]
    assert page.usage.requests == 3
    assert page.usage.cost is None
    [entry] = (await chat.log()).rows
    assert (entry.name, entry.result) == ("lookup", "found 43")


async def test_a_chat_is_its_owners_until_it_is_shared(kim, lee):
    chat = await said(kim)
    theirs = lee.chat(chat.id)
    with pytest.raises(Forbidden):
        await theirs.read()
    assert (await theirs.facts()).owner == "kim"

    await chat.share(person="lee")
    await chat.rename("  Order\n42 ")
    assert await answer(theirs.send("say Mine too")) == "Mine too"
    [row] = (await lee.list()).rows
    assert (row.id, row.title, row.preview, row.state, row.shared_with_you) == (
        chat.id,
        "Order 42",
        "Mine too",
        "done",
        True,
    )
    assert [share.name for share in await chat.shares()] == ["lee"]

    await chat.unshare(person="lee")
    assert (await lee.list()).rows == []
    with pytest.raises(Forbidden):
        await theirs.send("Still here?")


async def test_another_tenant_finds_nothing_and_may_use_the_same_names(system, kim):
    chat = await said(kim, turn_id="first")
    namesake = (await system.tenant()).as_person("kim")
    for attempt in (namesake.chat(chat.id).facts(), namesake.chat(chat.id).send("Hi"), namesake.turn("first")):
        with pytest.raises(NotFound):
            await attempt
    assert (await said(namesake, turn_id="first")).id != chat.id


async def test_starting_needs_no_permission_but_seeing_the_answer_does(acme):
    await acme.put_person("nia", content=False)
    turn = await acme.as_person("nia").start("support", "Hello")
    assert (await turn.settled()).state == "done"
    with pytest.raises(NoContentPermission):
        await turn.result()


async def test_a_services_chat_has_no_owner_and_is_on_no_list(acme, kim):
    await acme.put_service("billing", content=True)
    billing = acme.as_service("billing")
    chat = await said(billing)
    assert (await kim.chat(chat.id).read()).owner is None
    assert await answer(kim.chat(chat.id).send("say Hi")) == "Hi"
    assert (await kim.list()).rows == []
    with pytest.raises(NotAPerson):
        await billing.list()


async def test_older_turns_come_by_cursor(kim):
    chat = await said(kim, "0")
    for number in range(1, 5):
        await answer(chat.send(str(number)))
    newest = await chat.read(limit=3)
    older = await chat.read(limit=3, cursor=newest.cursor)
    assert [turn.message for turn in older.turns + newest.turns] == list("01234")
    assert older.cursor is None


async def test_many_chats_run_side_by_side(kim):
    answers = await asyncio.gather(*(answer(kim.start("support", f"say {n}")) for n in range(20)))
    assert answers == [str(n) for n in range(20)]
