"""What was stored in format 2 still opens whole, and goes on."""

import pytest

from tests.fake_provider import FakeProvider
from tests.formats import recorded
from tests.formats.recorded import FORMAT_2, SDKS, TEXT, tables_in
from tests.formats.seen import cut_to, seen_in
from tests.system import answer, running
from turnkeep import Chats, NotFound
from turnkeep.services.outward import dispatches, webhooks
from turnkeep.store import content, tables

EMPTY_AT_REST = {"wakeups", "follow_ups", "rotations", "subjects_to_fold"}


@pytest.fixture
def stored():
    return FORMAT_2


def test_the_recording_fills_every_table_and_sealed_column_that_it_has():
    with FORMAT_2.dumped() as dumped:
        rows = {name: list(map(dict, dumped.execute(f"SELECT * FROM {name}"))) for name in tables_in(dumped)}
    assert {name for name in rows if not rows[name]} <= EMPTY_AT_REST
    sealed = [column for table in tables.metadata.sorted_tables for column in content.sealed_columns(table)]
    values = {
        str(each): {row.get(each.name, "added later") for row in rows.get(each.table.name, ())} for each in sealed
    }
    assert [column for column, found in values.items() if found == {None}] == []


async def test_its_chats_read_as_they_did_and_go_on(settings):
    facts, ran = FORMAT_2.load("facts.json"), []
    async with Chats.connect(settings) as chats:  # before a worker sees to what was left for it
        kim, store = chats.tenant(facts["tenant"]).as_person("kim"), chats.backend.store
        for name, seen in facts["seen"].items():
            assert cut_to(seen, await seen_in(kim.chat(facts["chats"][name]))) == seen, name
        for erased in (facts["erased"], facts["notifying"]):
            with pytest.raises(NotFound):
                await kim.chat(erased).read()
        assert [row.turn_id for row in (await kim.search("grusse 世界")).rows] == ["first"]
        [[pending]] = (await store.read(dispatches.oldest)).values()
        assert (pending.target, pending.notice.state) == ("order-7", "cancelled")
        [webhook] = await chats.tenant(facts["webhook"]["tenant"]).webhooks()
        endpoint = await store.read(webhooks.endpoint, webhook.id)
        assert endpoint.url == facts["webhook"]["url"] and endpoint.secret.startswith("whsec_")

    async with FakeProvider(recorded.script) as provider, running(settings, recorded.app(provider.url, ran)) as system:
        acme = system.chats.tenant(facts["tenant"])
        kim, olga, ann = map(acme.as_person, ("kim", "olga", "ann"))
        chats = {name: kim.chat(chat_id) for name, chat_id in facts["chats"].items()}
        assert [row.id for row in (await kim.list()).rows] == facts["listed"]
        assert [row.id for row in (await acme.as_person("lee").list()).rows] == [chats["everyday"].id]
        assert [entry.result for entry in (await chats["everyday"].log()).rows] == ["charged", "refunded"]
        assert await answer(chats["everyday"].send("Years later")) == "Echo: Years later"
        assert TEXT in provider.requests[-1].said("user")[0] and "refunded" in provider.requests[-1].said("tool")
        assert (await acme.as_person("lee").chat(chats["everyday"].id).read()).title == "Sent before the end"

        assert await answer(chats["versions"].send("note")) == "2 notes"
        assert "Oolong" in str(provider.requests[-1].messages) and "Reworded" not in str(provider.requests[-1].messages)
        await chats["versions"].switch((await chats["versions"].read()).turns[3].versions[-1])
        assert (await chats["versions"].read()).turns[-1].message == "Reworded"

        for decider, sender, chat_id in [*((olga, kim, chats[kind].id) for kind in SDKS), (ann, ann, facts["guest"])]:
            ran.clear()
            [request] = (await decider.requests(chat=chat_id)).rows
            await decider.approve(request.id)
            done = await sender.chat(chat_id).turn(request.turn_id).result()
            assert (done.answer, ran) == ("Next.\n\nNext.\n\ncharged and refunded", ["refund"])
        assert (await chats[SDKS[0]].turn("queued").result()).answer == "Echo: Queued"
