"""What was stored in format 1 still opens and goes on."""

import pytest
from pydantic_ai import RunContext
from sqlalchemy import select

from tests.agents.sdks import Sdk
from tests.fake_provider import FakeProvider, Reply
from tests.formats import recorded
from tests.formats.recorded import FORMAT_1, SDKS
from tests.system import answer, running
from turnkeep import Chats, File, NotFound
from turnkeep.core.stream import text_of
from turnkeep.services.search import index
from turnkeep.services.turns import stream
from turnkeep.store import tables
from turnkeep.store.database import open_store
from turnkeep.worker import App


@pytest.fixture
def stored():
    return FORMAT_1


async def test_its_chats_open_and_go_on_and_its_waiting_turns_resume(settings):
    facts, ran = FORMAT_1.load("facts.json"), []
    async with Chats.connect(settings) as chats:  # before a worker's sweep can admit the rename that waits
        assert (await chats.tenant(facts["tenant"]).as_person("kim").chat(facts["chat"]).read()).title == "Tea"
    async with FakeProvider(recorded.script) as provider, running(settings, recorded.app(provider.url, ran)) as system:
        acme = system.chats.tenant(facts["tenant"])
        kim, olga = acme.as_person("kim"), acme.as_person("olga")
        assert [row.id for row in (await kim.list()).rows] == facts["listed"]
        [shared] = (await acme.as_person("lee").list(shared=True)).rows
        assert (await acme.as_person("lee").list(shared=True, agent=shared.agent)).rows == [shared]
        with pytest.raises(NotFound):
            await kim.chat(facts["erased"]).read()

        for _ in range(2):  # without the index, and with it
            assert [(row.chat_id, row.turn_id) for row in (await kim.search("grusse 世界")).rows] == [
                (facts["chat"], "first")
            ]
            await index.build_batch(system.chats.backend.store, "")

        chat = kim.chat(facts["chat"])
        page = await chat.read()
        assert (page.data_subject, page.reads[0].reason) == ("customer-7", "Ticket 12")
        assert [turn.state for turn in page.turns] == ["done", "done", "failed", "done", "done"]
        failed, for_operators = page.turns[2], (await olga.chat(chat.id).read(reason="Ticket 13")).turns[2]
        assert (page.turns[0].finish, failed.finish, failed.error_code) == ("complete", None, "agent_error")
        assert (failed.error, failed.error_detail) == ("The agent failed.", None)
        assert "400" in for_operators.error_detail
        assert page.turns[0].message == "Grüße, 世界 👋\nand a NUL: \0."
        assert text_of([event async for event in chat.turn("first").stream()]) == page.turns[0].answer
        assert [entry.result for entry in (await chat.log()).rows] == ["charged", "refunded"]
        assert await answer(chat.send("Years later")) == "Echo: Years later"
        assert all(text in str(provider.requests[0].messages) for text in ("I like tea", "Grüße"))
        assert (await acme.as_person("lee").chat(chat.id).read()).title == "Sent before the end"

        before = (await chat.read()).turns
        assert [(turn.parent, turn.versions) for turn in before] == [(turn.number - 1, (turn.id,)) for turn in before]
        provider.requests.clear()
        edited = await (await chat.edit(before[1].id, "Reworded")).result()
        assert [turn.id for turn in (await chat.read()).turns] == ["first", edited.id]
        assert "Grüße" in str(provider.requests[0].messages) and "Years later" not in str(provider.requests[0].messages)
        await chat.switch(before[1].id)
        assert (await chat.read()).turns[2:] == before[2:]

        for kind in SDKS:
            provider.requests.clear()
            ran.clear()
            [request] = (await olga.requests(chat=facts["waiting"][kind])).rows
            await olga.approve(request.id)
            done = await (await kim.turn(request.turn_id)).result()
            assert done.answer == "Next.\n\nNext.\n\ncharged and refunded"
            assert (ran, len(provider.requests)) == (["refund"], 1)  # the rest came from the journal


async def test_the_sweep_folds_its_ended_streams_and_they_read_the_same(settings):
    def streams(tx):
        places = tx.all(select(tables.turns.c.chat_id, tables.turns.c.number))
        return {tuple(place): stream.events(tx, *place) for place in places}

    async with open_store(settings) as store:
        before = await store.read(streams)
    async with FakeProvider(recorded.script) as provider, running(settings, recorded.app(provider.url, [])) as system:
        await system.chats.sweep()
        store = system.chats.backend.store
        in_chunks = await store.read(lambda tx: tx.scalars(select(tables.chunks.c.chat_id)))
        assert set(in_chunks) == set(FORMAT_1.load("facts.json")["waiting"].values())
        assert await store.read(streams) == before and sum(map(len, before.values())) > 2 * len(in_chunks)


async def test_its_chats_go_on_with_files_and_state(settings):
    def note(context: RunContext[list]) -> str:
        context.deps.append("note")
        return f"{len(context.deps)} notes"

    facts, app = FORMAT_1.load("facts.json"), App()
    async with FakeProvider(*[Reply(calls=[("note", {})]), "Noted."] * 2) as provider:
        app.add(Sdk(SDKS[0], provider.url).agent(note, name="notes"), state=list, continue_from=[*SDKS, "brief"])
        async with running(settings, app) as system:
            chat = system.chats.tenant(facts["tenant"]).as_person("kim").chat(facts["chat"])
            first = await (await chat.send("Note this", agent="notes", files=[File(b"Oolong", "text/plain")])).result()
            assert (await chat.file(first.message_parts[1].id)).data == b"Oolong"
            assert await answer(chat.send("And this")) == "Noted."
        assert provider.requests[-1].said("tool")[-1] == "2 notes" and "Oolong" in str(provider.requests[-1].messages)
