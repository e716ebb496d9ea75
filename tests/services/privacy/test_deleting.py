"""An owner deletes a chat or a turn, and nothing that came of it can be opened any more."""

import json
from contextlib import suppress

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext
from sqlalchemy import select

from tests.scripted import Script
from tests.services.privacy.looking import messages, not_found, rows, stored
from tests.system import answer, running, said, unique
from turnkeep import Corrupt, File, Forbidden, History, Invalid, OnHold, ask, current_turn, hand_over
from turnkeep.store import content, tables
from turnkeep.worker import App


class Cart(BaseModel):
    items: list[str] = []


async def shop(message):
    items, last = current_turn().state.items, message.splitlines()[-1]
    if last.startswith("add "):
        items.append(last.removeprefix("add "))
    return json.dumps(items) if last == "show" else "Noted"


async def lookup(context: RunContext[Cart], note: str) -> str:
    context.deps.items.append(note)
    if note == "poison":
        raise ValueError("Not for sale")
    return await ask("Anything else?") if note == "milk" else "Added"


async def router(message):
    await hand_over("support")
    return "One moment."


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
async def system(request, settings_on):
    script = Script()
    app = App([script.agent("support")])
    app.add(script.agent("brief"), history=History(compact="summarize", threshold_bytes=1024))
    app.add(shop, state=Cart)
    app.add(Agent(script.agent("till").model, name="till", deps_type=Cart, tools=[lookup]), state=Cart)
    app.add(router, router=True)
    async with running(settings_on(request.param), app, script) as system:
        yield system


@pytest.fixture
async def acme(system):
    return await system.tenant(deleters="everyone")


async def chat_of(person, *texts, agent="support"):
    """Each turn's ID is its message."""
    chat = await said(person, texts[0], agent, turn_id=texts[0])
    await talk(chat, *texts[1:])
    return chat


async def talk(chat, *texts):
    for text in texts:
        await (await chat.send(text, turn_id=text[:40])).settled()


async def fork_of(chat, person, text="Forked"):
    return person.chat((await (await person.chat(chat.id).fork(text)).settled()).chat_id)


async def holding(system, word, *chats):
    """The sealed columns in which the chats' keys still open the word."""

    def look(tx):
        found = set()
        for table in (tables.chats, *tables.OF_CHATS):
            chat_column = table.c.id if table is tables.chats else content.chat_column(table)
            for row in tx.all(select(table).where(chat_column.in_([chat.id for chat in chats]))):
                values = row._asdict()
                for column in (each for each in content.sealed_columns(table) if values[each.name]):
                    with suppress(Corrupt):
                        plain = content.unseal(tx.key(values[chat_column.name]), column, values[column.name], **values)
                        found |= {str(column)} if word.encode() in plain else set()
        return found

    return await system.chats.backend.store.read(look)


async def test_a_turn_goes_with_its_title_preview_pin_log_file_rating_summary_and_copies(system, acme, kim, lee):
    word = unique("secret")
    system.script.summary = f"It was about {word}."
    first = await kim.start("brief", f"pin: {word}")
    await first.settled()
    await first.rate("up", comment=word)
    chat = kim.chat(first.chat_id)
    await talk(chat, "say " + "x" * 650, "say " + "y" * 100, "say so")
    last = await chat.send(f"tool {word}")
    await last.settled()
    with_file = await chat.send("fail", files=[File(b"Hello", "text/plain", f"{word}.txt")])
    await with_file.settled()
    await chat.share(person="lee")
    fork = await fork_of(chat, lee, "say fork")
    deeper = await fork_of(fork, lee, "say deeper")
    kinds = {"chats.title", "pins.fact", "log.call", "files.details", "ratings.comment", "summaries.summary"}
    assert await holding(system, word, chat, fork, deeper) >= kinds

    receipt = await first.delete()
    await last.delete()
    await with_file.delete()
    assert (receipt.scope, receipt.counts["turns"], receipt.counts["copies_in_forks"]) == ("turn", 1, 2)
    assert await holding(system, word, chat, fork, deeper) == set()
    page = await chat.read()
    assert (page.title[:6], page.turn_count, page.turns_gone, page.latest_turn) == ("say xx", 6, 3, "say so")
    assert {row.id: row.preview for row in (await kim.list()).rows} == {chat.id: "so"}
    assert (await messages(deeper))[2:] == ["say so", "say fork", "say deeper"]
    audited = [each.details["turns"] for each in (await acme.audit(event="erasure")).rows]
    assert audited == [[with_file.id], [last.id], [first.id]]
    await not_found(first.result(), first.delete(), kim.start("brief", "Again", turn_id=first.id))
    system.script.summary = "The story so far."
    assert await answer(chat.send("say on", after="say so")) == "on"
    assert word not in repr(system.script.requests[-1])


async def test_every_turn_that_repeats_the_message_goes_but_an_edit_and_later_turns_stay(system, kim):
    chat = await chat_of(kim, "One", "fail secret")
    retry = await (await chat.retry()).settled()
    await (await chat.regenerate(retry.id)).settled()
    await (await chat.edit(retry.id, "Reworded", turn_id="Reworded")).settled()
    await talk(chat, "Later")
    assert (await chat.turn("fail secret").delete()).counts["turns"] == 3
    assert await messages(chat) == ["One", "Reworded", "Later"]
    assert (await chat.turn("Reworded").facts()).versions == ("Reworded",)

    routed = await chat_of(kim, "Route this secret", agent="router")
    await routed.turn((await routed.turn("Route this secret").facts()).handed_over_to).settled()
    await talk(routed, "Next")
    await routed.turn("Route this secret").delete()
    assert await messages(routed) == ["Next"]
    assert await holding(system, "secret", chat, routed) == set()


async def test_the_chat_falls_back_on_another_version_and_goes_with_its_last_turn(system, kim):
    chat = await chat_of(kim, "Tea", "Milk")
    edit = await chat.edit("Tea", "Coffee")
    await edit.settled()
    await edit.delete()
    assert (await messages(chat), (await chat.read()).title) == (["Tea", "Milk"], "Tea")
    await chat.turn("Milk").delete()
    await talk(chat, "Sugar")
    assert [(turn.message, turn.parent) for turn in (await chat.read()).turns] == [("Tea", 0), ("Sugar", 1)]
    for text in ("Tea", "Sugar"):
        await chat.turn(text).delete()
    await not_found(chat.read())
    assert (await stored(system, chat.id), (await kim.list()).rows) == (set(), [])


async def test_the_state_goes_back_only_if_the_turn_changed_it(system, acme, kim):
    chat = await chat_of(kim, "add tea", "Hello", "add secret", "add milk", agent="shop")
    fork = await fork_of(chat, kim)
    await chat.turn("Hello").delete()
    assert await holding(system, "milk", chat) >= {"turns.memory"}
    await chat.turn("add secret").delete()
    assert await holding(system, "secret", chat, fork) == set()
    assert await answer(chat.send("show")) == '["tea"]'
    await chat.delete()
    assert await answer(fork.send("show")) == "[]"


async def test_a_failed_turn_whose_steps_went_with_the_state_is_not_retried(kim):
    chat = await chat_of(kim, "tool secret", "tool poison", agent="till")
    await chat.turn("tool secret").delete()
    with pytest.raises(Invalid, match="no longer kept"):
        await chat.retry("tool poison")


async def test_erasing_a_source_stops_a_forks_turn_that_began_from_its_state(system, acme, kim):
    chat = await said(kim, "tool secret", "till")
    waiting = await chat.fork("tool milk")
    assert (await waiting.settled()).state == "waiting"
    fork = kim.chat(waiting.chat_id)
    queued = await fork.send("tool tea", if_busy="queue")
    await acme.erase(chat=chat.id)
    assert (await waiting.facts()).state == "cancelled"
    await queued.result()
    assert await fork.state() == {"items": ["tea"]}
    assert await holding(system, "secret", fork) == set()


async def test_erasing_a_source_leaves_no_title_or_preview_that_a_fork_took_from_a_copy(system, kim):
    chat = await chat_of(kim, "A secret")
    emptied, kept = await fork_of(chat, kim), await fork_of(chat, kim)
    for fork in (emptied, kept):
        await fork.turn((await fork.facts()).latest_turn).delete()
    await talk(kept, "Next")
    assert (await kept.read()).title == "A secret"
    await chat.delete()
    assert [(row.id, row.title) for row in (await kim.list()).rows] == [(kept.id, "Next")]
    assert (await stored(system, emptied.id), await holding(system, "secret", kept)) == (set(), set())


async def test_deleting_a_copy_reaches_the_forks_of_that_fork_alone(kim):
    chat = await chat_of(kim, "One", "Two")
    fork, sibling = await fork_of(chat, kim), await fork_of(chat, kim)
    deeper = await fork_of(fork, kim, "Deeper")
    await fork.turn("One").delete()
    assert [(await messages(each))[0] for each in (chat, sibling, fork, deeper)] == ["One", "One", "Two", "Two"]


async def test_a_waiting_turn_is_stopped_and_the_queue_goes_on_and_a_running_one_starts_over(system, kim):
    chat = await chat_of(kim, "A secret", "refund 42")
    held = await chat.send(f"hush {(gate := unique('gate'))}", if_busy="queue")
    await chat.turn("refund 42").delete()
    await system.script.reached(gate)
    assert await rows(system, "requests", chat_id=chat.id) == []
    await chat.turn("A secret").delete()
    system.script.open(gate)
    assert (await held.result()).state == "done"
    assert "secret" not in repr(system.script.requests[-1])


async def test_a_hold_or_the_tenant_refuses_it(acme, kim):
    chat = await chat_of(kim, "One", "Two")
    fork = await fork_of(chat, kim)
    await acme.hold(chat=fork.id)
    for doomed in (chat, chat.turn("One")):
        with pytest.raises(OnHold):
            await doomed.delete()
    await acme.release(chat=fork.id)
    await acme.configure(deleters="admins")
    with pytest.raises(Forbidden):
        await chat.delete()
    assert "delete" not in (await chat.facts()).can
    assert (await messages(chat), await messages(fork)) == (["One", "Two"], ["One", "Two", "Forked"])
