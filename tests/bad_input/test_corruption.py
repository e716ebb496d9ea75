"""Damage in the database is reported where it is, is never shown as other text, and spares the rest."""

import pytest
from sqlalchemy import select, update

from tests.scripted import Script
from tests.system import answer, running, said
from turnkeep import Corrupt, History
from turnkeep.core.stream import text_of
from turnkeep.store import tables
from turnkeep.worker import App


@pytest.fixture
def damage(system):
    return Damage(system)


class Damage:
    def __init__(self, system):
        self._store = system.chats.backend.store

    async def _change(self, column, rows, change):
        def work(tx):
            wheres = [[column.table.c[name] == value for name, value in row.items()] for row in rows]
            values = [tx.scalar(select(column).where(*where)) for where in wheres]
            assert all(values)
            for where, value in zip(wheres, change(values), strict=True):
                tx.run(update(column.table).where(*where).values({column: value}))

        await self._store.write(work)
        self._store.keyring.forget()

    async def flip(self, column, **row):
        """Doing it twice restores the value."""
        await self._change(column, [row], lambda values: [values[0][:-1] + bytes([values[0][-1] ^ 1])])

    async def swap(self, column, one, other):
        await self._change(column, [one, other], reversed)


async def chat_of(person, *messages):
    chat = await said(person, messages[0])
    for message in messages[1:]:
        await answer(chat.send(message))
    return chat


async def test_a_damaged_turn_is_marked_and_the_rest_opens_continues_forks_and_exports(system, kim, damage):
    chat, other = await chat_of(kim, "flipped", "left", "right", "moved", "sound"), await said(kim, "foreign")
    turn = {number: {"chat_id": chat.id, "number": number} for number in range(1, 5)}
    await damage.flip(tables.turns.c.answer, **turn[1])
    await damage.swap(tables.turns.c.message, turn[2], turn[3])
    await damage.swap(tables.turns.c.answer, turn[4], {"chat_id": other.id, "number": 1})

    fork = await chat.fork("Fork")
    assert (await fork.result()).answer == "Echo: Fork"
    assert await answer(chat.send("Next")) == "Echo: Next"
    for each in (chat, kim.chat(fork.chat_id)):
        seen = [(turn.corrupt, turn.message, turn.answer) for turn in (await each.read()).turns]
        assert seen[:5] == [(True, None, None)] * 4 + [(False, "sound", "Echo: sound")]
    for text in (repr(system.script.requests[-1]), await chat.export()):
        assert "Echo: sound" in text
        assert not any(f"Echo: {word}" in text for word in ("flipped", "left", "right", "moved", "foreign"))
    assert "corrupt" in (await chat.export()).lower()


async def test_a_damaged_stream_says_so_and_the_result_stands(kim, damage):
    chat = await chat_of(kim, "One", "Two", "Three")
    turn = {number: {"chat_id": chat.id, "number": number} for number in (1, 2, 3)}
    await damage.flip(tables.turns.c.stream, **turn[1])
    await damage.swap(tables.turns.c.stream, turn[2], turn[3])
    for done in (await chat.read()).turns:
        with pytest.raises(Corrupt, match=f"turn/{done.number}/"):
            text_of([event async for event in chat.turn(done.id).stream()])
        assert (await chat.turn(done.id).result()).answer == f"Echo: {done.message}"


async def test_a_stop_does_not_pass_a_damaged_stream_off_as_an_empty_answer(kim, damage):
    turn = await kim.start("support", "hold for ever")
    async for _ in turn.stream():
        break
    await damage.flip(tables.chunks.c.event, chat_id=turn.chat_id, number=1, position=1)
    await turn.stop()
    ended = await turn.result()
    assert (ended.state, ended.answer) == ("failed", None)
    assert "integrity check" in ended.error
    assert await answer(kim.chat(turn.chat_id).send("Next")) == "Echo: Next"


async def test_a_damaged_journal_fails_its_turn_and_runs_no_tool(acme, kim, damage):
    chat, olga = await said(kim, "refund 5"), acme.as_person("olga")
    await damage.flip(tables.journal.c.step, chat_id=chat.id)
    [request] = (await olga.requests()).rows
    await olga.approve(request.id)
    ended = await chat.turn(request.turn_id).result()
    assert ended.state == "failed"
    assert "turn/1/step" in ended.error
    assert not any(entry.result for entry in (await chat.log()).rows)
    assert await answer(chat.send("Next")) == "Echo: Next"


async def test_a_damaged_title_pin_or_subject_is_left_out_and_logged(system, kim, damage, caplog):
    chat = await chat_of(kim, "pin: red", "pin: green", "pin: blue")
    other = await said(kim, "Other", data_subject="customer-7")
    await damage.swap(tables.chats.c.title, {"id": chat.id}, {"id": other.id})
    await damage.flip(tables.chats.c.preview, id=other.id)
    await damage.flip(tables.chats.c.subject, id=other.id)
    await damage.swap(tables.pins.c.fact, *({"chat_id": chat.id, "number": number} for number in (1, 2)))

    assert [(row.title, row.preview) for row in (await kim.list()).rows] == [(None, None), (None, "Echo: pin: blue")]
    page = await chat.read()
    assert (page.title, [pin.text for pin in page.pins], len(page.turns)) == (None, ["blue"], 3)
    assert [turn.answer for turn in (await other.read()).turns] == ["Echo: Other"]
    for chat_id, part in ((chat.id, "title"), (chat.id, "turn/2/pin"), (other.id, "preview"), (other.id, "subject")):
        assert any(chat_id in line and part in line for line in caplog.messages)
    await chat.rename("Mended")
    assert await answer(chat.send("Next")) == "Echo: Next"
    assert (await chat.read()).title == "Mended"


async def test_a_damaged_summary_is_written_again(settings_on):
    script, app = Script(), App()
    app.add(script.agent("support"), history=History(compact="summarize", threshold_bytes=2000))
    async with running(settings_on("sqlite"), app, script) as system:
        chat = await chat_of((await system.tenant()).as_person("kim"), "a" * 900, "b" * 900, "c")
        await Damage(system).flip(tables.summaries.c.summary, chat_id=chat.id)
        script.summary = "Told afresh."
        assert await answer(chat.send("Next")) == "Echo: Next"
        assert "Told afresh." in repr(script.requests[-1])


async def test_a_damaged_key_closes_its_own_chats_alone_until_it_is_restored(kim, damage):
    flipped, one, other, sound = [await said(kim, text) for text in ("Flipped", "One", "Other", "Sound")]

    async def toggle():
        await damage.flip(tables.keys.c.wrapped, id=flipped.id)
        await damage.swap(tables.keys.c.wrapped, {"id": one.id}, {"id": other.id})

    await toggle()
    assert [row.title for row in (await kim.list()).rows] == ["Sound", None, None, None]
    for chat in (flipped, one, other):
        for call in (chat.read(), chat.send("Lost?")):
            with pytest.raises(Corrupt, match=f"key/{chat.id}"):
                await call
    assert await answer(sound.send("Next")) == "Echo: Next"
    await toggle()
    assert await answer(flipped.send("Next")) == "Echo: Next"
    assert [turn.message for turn in (await flipped.read()).turns] == ["Flipped", "Next"]
