"""Regenerating, editing and switching: one chat, of which one path is shown and carried."""

import asyncio
import json
from collections import defaultdict
from datetime import timedelta

import pytest
from pydantic import BaseModel

from tests.scripted import Script, prompts_in
from tests.system import Clock, answer, running, said, unique
from turnkeep import (
    AlreadyExists,
    Busy,
    Forbidden,
    History,
    Invalid,
    NotATurn,
    NotFound,
    NotLatest,
    current_turn,
    hand_over,
    idempotency_key,
)
from turnkeep.worker import App


async def keyed(message):
    return idempotency_key()


class Cart(BaseModel):
    items: list[str] = []


async def shop(message):
    turn = current_turn()
    turn.state.items.append(message.splitlines()[-1])
    return json.dumps([turn.state.items, dict(turn.context)])


GATES = defaultdict(asyncio.Event)


async def router(message):
    if message.startswith("gate"):
        await GATES[message].wait()
    await hand_over("support")
    return "One moment."


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
async def system(request, settings_on):
    script = Script()
    app = App([script.agent("support"), keyed])
    app.add(script.agent("sales"), continue_from=["support"])
    app.add(script.agent("short"), history=History(max_messages=2))
    app.add(script.agent("brief"), history=History(compact="summarize", threshold_bytes=1024))
    app.add(shop, state=Cart)
    app.add(router, router=True)
    async with running(settings_on(request.param, clock=Clock()), app, script) as system:
        yield system


async def chat_of(person, *messages, agent="support", **options):
    """Each turn's ID is its message."""
    chat = await said(person, messages[0], agent, turn_id=messages[0], **options)
    await talk(chat, *messages[1:])
    return chat


async def talk(chat, *messages):
    for message in messages:
        await (await chat.send(message, turn_id=message)).settled()


async def edit(chat, turn, message, **options):
    return await (await chat.edit(turn, message, turn_id=message, **options)).result()


async def shown(chat):
    return [turn.id for turn in (await chat.read()).turns]


def given(system):
    """The messages that the model got last."""
    return prompts_in(system.script.requests[-1])


async def test_a_version_takes_the_turns_place_and_a_switch_brings_back_what_last_followed(system, kim):
    chat = await chat_of(kim, "a", "b", "c")
    again = await (await chat.regenerate("b", turn_id="b2")).result()
    assert (again.message, again.versions, again.parent, given(system)) == ("b", ("b", "b2"), 1, ["a", "b"])
    await talk(chat, "d")
    await edit(chat, "d", "d2")
    assert (await shown(chat), given(system)) == (["a", "b2", "d2"], ["a", "b", "d2"])
    old = await chat.turn("c").result()
    assert (old.answer, old.chosen, old.versions) == ("Echo: c", False, ("c",))

    await chat.switch("d")
    await chat.switch("b")
    page, [row] = await chat.read(), (await kim.list()).rows
    assert [turn.versions for turn in page.turns] == [("a",), ("b", "b2"), ("c",)]
    assert (page.turn_count, page.turns_gone, page.latest_turn) == (3, 0, "c")
    assert (row.preview, row.unread) == ("Echo: c", False)
    with pytest.raises(NotLatest):
        await chat.send("late", after="d")
    await answer(chat.send("e", after="c"))
    assert given(system) == ["a", "b", "c", "e"]
    await chat.switch("b2")
    assert await shown(chat) == ["a", "b2", "d"]
    await edit(chat, "c", "c2")  # it is set aside, and so is its parent
    assert (await shown(chat), given(system)) == (["a", "b", "c2"], ["a", "b", "c2"])


async def test_exports_pages_and_forks_keep_to_one_path_and_a_subjects_export_has_all(system, acme, kim):
    chat = await chat_of(kim, "a", "pin: b", "c", data_subject="customer-7")
    newest = await chat.read(limit=1)
    await edit(chat, "pin: b", "b2")
    assert [turn.id for turn in (await chat.read(cursor=newest.cursor)).turns] == ["a", "pin: b"]
    for through, ids, pins in ((None, ["a", "b2"], []), ("c", ["a", "pin: b", "c"], ["b"])):
        exported = json.loads(await chat.export("json", through=through))
        assert ([turn["id"] for turn in exported["turns"]], [pin["text"] for pin in exported["pins"]]) == (ids, pins)
    held = [record.data async for record in acme.export_subject("customer-7", reason="Asked") if record.kind == "turn"]
    assert [(turn.parent, turn.chosen) for turn in held] == [(0, True), (1, False), (2, False), (1, True)]

    for after, copied, pins in ((None, ["a", "b2"], 0), ("c", ["a", "pin: b", "c"], 1)):
        done = await (await chat.fork("x", after=after)).result()
        page = await kim.chat(done.chat_id).read()
        assert [turn.versions for turn in page.turns] == [(each,) for each in (*copied, done.id)]
        assert (page.turn_count, page.turns_gone, len(page.pins)) == (len(copied) + 1, 0, pins)
        assert given(system)[1:] == [*copied[1:], "x"] and "omitted" not in given(system)[0]


async def test_pins_the_count_of_omitted_turns_and_the_state_follow_the_path(system, kim):
    chat = await chat_of(kim, "a", "b", "pin: tea", "fail now", agent="short")
    await edit(chat, "pin: tea", "pin: coffee")
    await talk(chat, "c")
    assert "2 earlier turns omitted" in given(system)[0] and "tea" not in str(given(system))
    assert [pin.text for pin in await chat.pins()] == ["coffee"]
    await chat.switch("pin: tea")
    [row] = (await kim.list()).rows
    assert (row.state, row.preview, [pin.text for pin in await chat.pins()]) == ("failed", "fail now", ["tea"])
    await talk(chat, "d")
    assert "2 earlier turns omitted" in given(system)[0] and "coffee" not in str(given(system))


async def test_a_summary_serves_only_the_paths_through_the_turns_in_it(system, kim):
    system.script.summary = "The old story."
    chat = await chat_of(kim, *(f"{number} ".ljust(150, "x") for number in range(6)), agent="brief")
    turns = (await chat.read()).turns
    assert (await (await chat.regenerate()).result()).summary_covers > 1 and "old story" in str(given(system))
    assert (await edit(chat, turns[1].id, "b2")).summary_covers == 0
    await talk(chat, "c")
    assert given(system) == [turns[0].message, "b2", "c"]
    await answer(chat.fork("x"))
    assert "old story" not in str(given(system))
    await answer(chat.fork("x", after=turns[-1].id))
    assert "old story" in str(given(system))


async def test_the_title_is_of_the_first_message_until_a_person_gives_one(system):
    kim = (await system.tenant(titles="model")).as_person("kim")

    async def title():
        return (await chat.read()).title

    system.script.title = "On tea"
    chat = await chat_of(kim, "Tea")
    system.script.title = "On coffee"
    await answer(chat.regenerate())
    assert await title() == "On tea"
    await edit(chat, "Tea", "Coffee")
    assert await title() == "On coffee"
    await chat.switch("Tea")
    assert await title() == "Tea"
    await chat.rename("Drinks")
    await edit(chat, "Tea", "Milk")
    assert await title() == "Drinks"


async def test_anyone_who_may_continue_regenerates_and_only_the_author_edits(kim, lee):
    chat = await chat_of(kim, "a")
    await chat.share(person="lee")
    theirs = await (await lee.chat(chat.id).regenerate("a")).result()
    assert theirs.sender == "lee"
    for turn in ("a", theirs.id):
        with pytest.raises(Forbidden, match="wrote"):
            await lee.chat(chat.id).edit(turn, "Mine")
    assert (await edit(chat, theirs.id, "a2")).versions == ("a", theirs.id, "a2")


async def test_a_version_is_refused_queued_or_interrupts_as_a_message_is(system, kim):
    chat, gate = await chat_of(kim, "a", "b"), unique("gate")
    await edit(chat, "b", "b2")
    await chat.send(f"hold {gate}", turn_id="held")
    await chat.send("c", turn_id="c", if_busy="queue")
    for refused in (chat.regenerate("a"), chat.switch("b"), chat.edit("c", "c2", if_busy="interrupt")):
        with pytest.raises(Busy):
            await refused
    await chat.switch("a")  # it is chosen already
    await (await kim.by_signal.chat(chat.id).edit("b", "b3", turn_id="b3")).facts()
    last = await chat.send("d", turn_id="d", if_busy="queue")
    assert await shown(chat) == ["a", "b2", "held", "c", "b3", "d"]
    system.script.open(gate)
    await last.result()
    assert (await shown(chat), given(system)) == (["a", "b3", "d"], ["a", "b3", "d"])

    held = await chat.send(f"hold {unique('gate')}")
    last = await chat.send("e", turn_id="e", if_busy="queue")
    await chat.edit("d", "d2", turn_id="d2", if_busy="interrupt")
    await last.result()
    assert (await held.result()).state == "cancelled"
    assert (await shown(chat), given(system)) == (["a", "b3", "d2", "e"], ["a", "b3", "d2", "e"])
    assert (await chat.facts()).turn_count == 4
    await chat.switch("b2")
    assert await shown(chat) == ["a", "b2", "held", "c"]


async def test_a_version_has_the_originals_agent_and_new_idempotency_keys(kim):
    chat = await chat_of(kim, "a", agent="keyed")
    assert await answer(chat.regenerate()) != (await chat.turn("a").result()).answer

    chat = await chat_of(kim, "b")
    await answer(chat.send("c", turn_id="c", agent="sales"))
    assert (await (await chat.regenerate("b")).result()).agent == (await chat.facts()).agent == "support"
    await chat.switch("b")
    assert (await chat.facts()).agent == "sales"


async def test_a_version_starts_from_its_parents_state_with_only_the_context_that_it_is_given(kim):
    async def cart(sending):
        return json.loads(await answer(sending))

    chat = await chat_of(kim, "tea", agent="shop")
    assert await cart(chat.send("milk", turn_id="milk", context={"v": 1})) == [["tea", "milk"], {"v": 1}]
    assert await cart(chat.regenerate("milk")) == [["tea", "milk"], {}]
    assert await cart(chat.edit("milk", "jam", context={"v": 2})) == [["tea", "jam"], {"v": 2}]
    assert await cart(chat.regenerate("tea", context={"v": 3})) == [["tea"], {"v": 3}]
    await chat.switch("milk")
    assert await cart(chat.send("bread")) == [["tea", "milk", "bread"], {}]


async def test_a_regenerated_router_hands_over_again_and_a_hand_over_is_regenerated_alone(kim):
    chat = await chat_of(kim, "a", agent="router")
    first = await chat.turn((await chat.turn("a").result()).handed_over_to).result()
    again = await (await chat.regenerate(first.id)).result()
    assert (again.agent, await shown(chat)) == ("support", ["a", again.id])
    routed = await (await chat.regenerate("a")).result()
    await chat.turn(routed.handed_over_to).result()
    assert await shown(chat) == [routed.id, routed.handed_over_to]


async def test_a_version_that_is_queued_before_a_router_hands_over_sets_the_hand_over_aside_too(system, kim):
    gate = unique("gate")
    first = await kim.start("router", gate)
    chat = kim.chat(first.chat_id)
    version = await chat.edit(first.id, "b", if_busy="queue")
    GATES[gate].set()
    routed = await version.result()
    await chat.turn(routed.handed_over_to).result()
    assert await shown(chat) == [routed.id, routed.handed_over_to] and gate not in str(given(system))
    await chat.switch(first.id)
    assert await shown(chat) == [first.id, (await first.facts()).handed_over_to]


async def test_a_repeat_runs_nothing_and_what_cannot_have_a_version_says_why(system, kim):
    chat = await chat_of(kim, "a", "fail now")
    await edit(chat, "fail now", "b")
    await answer(chat.regenerate(turn_id="b2"))
    await chat.switch("b")
    requests = len(system.script.requests)
    await edit(chat, "fail now", "b")
    await answer(chat.regenerate("b", turn_id="b2"))
    await answer(chat.regenerate("b2", turn_id="b2"))
    assert (await shown(chat), len(system.script.requests)) == (["a", "b"], requests)
    job = kim.chat((await kim.start("support", "Run", trigger="routine", turn_id="job")).chat_id)
    for refusal, call in (
        (AlreadyExists, lambda: chat.edit("fail now", "other", turn_id="b")),
        (AlreadyExists, lambda: chat.edit("a", "b", turn_id="b")),
        (AlreadyExists, lambda: chat.send("b", turn_id="b")),
        (AlreadyExists, lambda: chat.regenerate("a", turn_id="a")),
        (Invalid, lambda: chat.retry("fail now")),
        (Invalid, lambda: chat.edit("a", " ")),
        (NotFound, lambda: chat.switch("job")),
        (NotATurn, lambda: job.regenerate("job")),
    ):
        with pytest.raises(refusal):
            await call()


async def test_versions_outlast_their_ancestors(system):
    kim, clock = (await system.tenant(retention=timedelta(days=3))).as_person("kim"), system.settings.clock
    chat = await chat_of(kim, "a", "b")
    clock.advance(timedelta(days=2))
    await talk(chat, "c")
    await edit(chat, "b", "b2")
    await edit(chat, "b", "b3")
    clock.advance(timedelta(days=2))
    await system.chats.sweep()
    page = await chat.read()
    assert ([turn.versions for turn in page.turns], page.turn_count, page.turns_gone) == ([("b2", "b3")], 2, 1)
    await chat.switch("c")
    await talk(chat, "d")
    assert await shown(chat) == ["c", "d"] and "2 earlier turns omitted" in given(system)[0]
    await edit(chat, "b2", "b4")
    assert await shown(chat) == ["b4"] and "1 earlier turn omitted" in given(system)[0]


@pytest.mark.parametrize("is_swept", [False, True])
async def test_a_chat_goes_on_with_its_newest_version_once_its_chosen_path_has_expired(system, is_swept):
    kim, clock = (await system.tenant(retention=timedelta(days=3))).as_person("kim"), system.settings.clock
    read, continued = await chat_of(kim, "a", "b"), await chat_of(kim, "c")
    clock.advance(timedelta(days=2))
    for chat, turn in ((read, "b"), (continued, "c")):
        await edit(chat, turn, f"{turn}2")
        await chat.switch(turn)
    assert await shown(read) == ["a", "b"]
    clock.advance(timedelta(days=2))
    if is_swept:
        await system.chats.sweep()
    page = await read.read()
    assert ([turn.id for turn in page.turns], page.latest_turn, page.turns_gone) == (["b2"], "b2", 1)
    await talk(continued, "d")
    assert (await shown(continued), given(system)) == (["c2", "d"], ["c2", "d"])


async def test_a_path_bears_the_gap_that_erasing_a_forks_source_leaves(acme, kim):
    chat, chats = await chat_of(kim, "a", "b"), []
    for message in ("c", "d"):
        chats.append(chat := kim.chat((await (await chat.fork(message, turn_id=message)).result()).chat_id))
    await edit(chat, "d", "d2")
    await edit(chat, "b", "b2")
    await acme.erase(chat=chats[0].id)
    await chat.switch("d")
    assert await shown(chat) == ["a", "b", "d"]
