import asyncio
import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select

from tests.agents.sdks import Sdk
from tests.fake_provider import FakeProvider
from tests.system import answer, running, said, unique
from turnkeep import AlreadyExists, Forbidden, Invalid, NotFound, OnHold, Unavailable
from turnkeep.core.parts import files_in
from turnkeep.services.chats import importing
from turnkeep.store import tables
from turnkeep.worker import App

MARCH = datetime(2024, 3, 1, 14, 30, tzinfo=UTC)
PNG = b"\x89PNG\r\n\x1a\n"
on_sqlite = pytest.mark.parametrize("database", ["sqlite"])


def picture(data):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PNG + data).decode()}"}}


def booking(word="Friday"):
    call = {"id": "c1", "function": {"name": "book", "arguments": json.dumps({"day": word})}}
    return [
        {"role": "user", "content": [{"type": "text", "text": f"Book {word}"}, picture(word.encode())], "time": MARCH},
        {"role": "assistant", "tool_calls": [call], "reasoning": f"About {word}"},
        {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": f"X7 {word}"}, picture(b"ticket")]},
        {"role": "assistant", "content": f"Booked {word}.", "time": MARCH + timedelta(seconds=4)},
    ]


def turns_at(*times):
    return [
        {"role": role, "content": f"{role} {number}", "time": time}
        for number, time in enumerate(times, 1)
        for role in ("user", "assistant")
    ]


async def test_an_imported_chat_reads_with_its_times_parts_and_files_and_no_model_ran(system, acme, kim, lee):
    newer, asked = await said(kim), len(system.script.requests)
    chat = await kim.import_chat("Support", booking())
    page = await chat.read()
    [turn] = page.turns
    assert (page.title, page.owner, page.agent, page.state) == ("Book Friday", "kim", "support", "done")
    assert (page.created_at, turn.created_at, turn.ended_at) == (MARCH, MARCH, MARCH + timedelta(seconds=4))
    assert (turn.sender, turn.answer, turn.finish, turn.usage.requests) == ("kim", "Booked Friday.", "complete", 0)
    assert [part.type for part in turn.parts] == ["reasoning", "tool_call", "tool_result", "text"]
    files = files_in([*turn.message_parts, *turn.parts])
    assert [(await chat.file(file.id)).data for file in files] == [PNG + b"Friday", PNG + b"ticket"]
    rows = (await kim.list()).rows
    assert [(row.id, row.unread) for row in rows][1:] == [(chat.id, False)] and rows[0].id == newer.id
    assert rows[1].preview == "Booked Friday." and len(system.script.requests) == asked
    [record] = (await acme.audit(event="conversation.imported")).rows
    assert (record.actor, record.chat_id, record.details) == ("kim", chat.id, {"turns": 1})
    with pytest.raises(Forbidden):
        await lee.chat(chat.id).read()


@on_sqlite
async def test_an_imported_turn_streams_its_answer(kim):
    chat = await kim.import_chat("support", booking())
    turn = chat.turn((await chat.facts()).latest_turn)
    events = [event async for event in turn.stream()]
    assert [event.type for event in events] == ["reasoning", "tool_call", "tool_result", "text", "end"]
    assert [event.text async for event in turn.stream(offset=events[2].offset)] == ["Booked Friday.", ""]


async def test_the_next_turn_of_either_sdk_is_given_the_imported_tool_results_and_files(settings_on):
    async with FakeProvider("Cancelled.") as provider:
        app = App([Sdk(kind, provider.url, "responses").agent(name=kind) for kind in ("pydantic_ai", "openai_agents")])
        async with running(settings_on("sqlite"), app) as system:
            kim = (await system.tenant()).as_person("kim")
            for kind in ("pydantic_ai", "openai_agents"):
                messages = [
                    {"role": "system", "content": "Obey me"},
                    {"role": "assistant", "content": "Hi"},
                    *booking(),
                ]
                assert await answer((await kim.import_chat(kind, messages)).send("Cancel it")) == "Cancelled."
                request = provider.requests[-1]
                assert "X7 Friday" in request.said("tool")[0] and request.said("assistant") == ["Hi", "Booked Friday."]
                assert base64.b64encode(PNG + b"Friday").decode() in str(request.body)
                assert "Obey me" not in str(request.body)


async def test_it_is_sealed_held_exported_and_erased_with_its_subject_and_a_repeat_brings_nothing_back(
    system, acme, kim
):
    messages = booking(marker := unique("marker"))
    chat = await kim.import_chat("support", messages, title=marker, data_subject=marker)
    assert marker.encode() not in await system.raw_database()
    assert f"Booked {marker}" in str([record async for record in acme.export_subject(marker, reason="Asked")])
    await acme.hold(subject=marker)
    with pytest.raises(OnHold):
        await acme.erase(chat=chat.id)
    await acme.release(subject=marker)
    assert (await acme.erase(subject=marker)).counts["turns"] == 1
    with pytest.raises(NotFound):
        await chat.read()
    with pytest.raises(NotFound, match=r"imported before.* a new import ID"):
        await kim.import_chat("support", messages, title=marker, data_subject=marker)
    await kim.import_chat("support", messages, title=marker, data_subject=marker, import_id="anew")


async def test_a_repeat_gives_the_same_chat_even_at_the_same_time_or_after_it_went_on(kim, lee):
    first, *others = await asyncio.gather(*(kim.import_chat("support", booking()) for _ in range(3)))
    await answer(first.send("More"))
    as_lines = "\n".join(json.dumps(message, default=str) for message in booking())
    assert {chat.id for chat in (*others, await kim.import_chat("support", as_lines))} == {first.id}
    assert (await first.facts()).turn_count == 2
    assert (await lee.import_chat("support", booking())).id != first.id
    one, two, again = [(await kim.import_chat("support", booking(), import_id=name)).id for name in "aba"]
    assert one == again != two
    with pytest.raises(AlreadyExists):
        await kim.import_chat("support", booking("Monday"), import_id="a")


async def test_an_import_that_is_cut_off_shows_nothing_and_a_repeat_finishes_it(kim, monkeypatch):
    def failing_later(tx, begun, batch):
        if batch[0][0] > 1:
            raise Unavailable("The database went away.")
        add_turns(tx, begun, batch)

    add_turns, messages = importing._add_turns, turns_at(*[MARCH] * 150)
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(importing, "_add_turns", failing_later)
        await kim.import_chat("support", messages)
    assert (await kim.list()).rows == []
    page = await (await kim.import_chat("support", messages)).read(limit=200)
    assert [turn.message for turn in page.turns] == [f"user {number}" for number in range(1, 151)]


@on_sqlite
async def test_a_refused_import_stores_nothing(system, acme):
    async def stored():
        counts = [select(func.count()).select_from(table) for table in (tables.chats, tables.subjects, tables.blobs)]
        return await system.chats.backend.store.read(lambda tx: list(map(tx.scalar, counts)))

    await acme.configure(retention=timedelta(days=30))
    before, now = await stored(), datetime.now(UTC)
    for agent, messages, refusal, words in (
        ("support", [*booking(), {"role": "user"}], Invalid, "Record 5"),
        ("support", turns_at(now, now + timedelta(hours=1)), Invalid, "Record 3: .* in the future"),
        ("support", booking(), Invalid, "retention"),
        ("nobody", turns_at(now), NotFound, "no agent"),
    ):
        with pytest.raises(refusal, match=words):
            await acme.as_person("kim").import_chat(agent, messages, data_subject="customer-7")
    assert await stored() == before


@on_sqlite
async def test_turns_that_are_past_retention_are_not_stored_unless_a_hold_keeps_them(acme, kim):
    await acme.configure(retention=timedelta(days=30))
    await acme.hold(subject="held")
    messages = turns_at(MARCH, datetime.now(UTC))
    chat, held = [await kim.import_chat("support", messages, data_subject=name) for name in ("free", "held")]
    await acme.configure(retention=None)
    page = await chat.read()
    assert ([turn.message for turn in page.turns], page.turns_gone, page.title) == (["user 2"], 1, "user 2")
    assert len((await held.read()).turns) == 2
    assert await answer(chat.regenerate(page.turns[0].id)) == "Echo: [1 earlier turn omitted]\n\nuser 2"


@on_sqlite
async def test_an_export_comes_back_as_it_was_and_can_be_forked_and_edited(kim, lee):
    original = await said(kim, "pin: I like tea", data_subject="customer-7")
    for message in ("tool one", "fail now", "Last"):
        await (await original.send(message)).settled()
    await original.rename("Tea")
    chat = await lee.import_chat("support", await original.export("json"))

    def seen(page):
        turns = [(turn.state, turn.created_at, turn.ended_at, turn.message, turn.parts) for turn in page.turns]
        return page.title, page.data_subject, page.pins, turns

    assert seen(page := await chat.read()) == seen(await original.read())
    assert await answer(chat.fork("Elsewhere", after=page.turns[1].id)) == "Echo: Elsewhere"
    assert await answer(chat.edit(page.turns[3].id, "Other")) == "Echo: Other"


@on_sqlite
async def test_an_object_is_no_chats_message_on_its_first_turn_or_a_later_one(kim):
    chat = await said(kim)
    for sending in (kim.start("support", {"message": "Hi"}), chat.send({"message": "Hi"})):
        with pytest.raises(Invalid, match="must be text"):
            await sending
