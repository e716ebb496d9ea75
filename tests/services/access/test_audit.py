import re
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from sqlalchemy import text

from tests.services.access.helpers import every_row, on_both_databases, refusal
from tests.system import Clock, running, said
from turnkeep import Chats
from turnkeep.core.refusals import Invalid


async def test_each_way_of_reading_content_is_recorded_and_facts_and_lists_are_not(acme, kim, lee):
    turn = await kim.start("support", "Hello")
    await turn.settled()
    chat = kim.chat(turn.chat_id)
    await kim.list()
    await lee.chat(chat.id).facts()
    await refusal(lee.chat(chat.id).read())
    assert (await acme.audit(chat=chat.id)).rows == []

    await chat.read()
    _ = [event async for event in turn.stream()]
    await turn.result()
    await chat.log()
    await chat.export()
    await chat.pins()
    await chat.fork("Hi")
    records = (await acme.audit(chat=chat.id)).rows[::-1]
    assert [r.details["what"] for r in records] == ["chat", "stream", "result", "log", "export", "pins", "fork"]
    assert {(r.event, r.actor, r.actor_kind) for r in records} == {("conversation.view", "kim", "person")}


async def test_changes_are_recorded_with_who_made_them_and_through_what(system, acme):
    since = datetime.now(UTC)
    tenant = Chats(system.chats.backend, via="cli").tenant(acme.name)
    admin, chat = tenant.as_person("ada").admin, await said(tenant.as_person("kim"))
    for _ in range(2):  # the second time changes nothing
        await chat.share(person="lee")
        await admin.configure(read_notices=False)
    for _ in range(2):
        await chat.unshare(person="lee")
    await admin.put_person("nia", teams=["desk"])
    await admin.map_identity("slack", "U1", person="nia")
    await admin.unmap_identity("slack", "U1")
    await admin.remove_team("desk")
    await admin.remove_person("nia")
    records = (await acme.audit(since=since)).rows[::-1]
    assert [(record.event, record.actor) for record in records] == [
        ("conversation.shared", "kim"),
        ("tenant.configured", "ada"),
        ("conversation.unshared", "kim"),
        ("team.created", "ada"),
        ("member.changed", "ada"),
        ("identity.mapped", "ada"),
        ("identity.unmapped", "ada"),
        ("team.removed", "ada"),
        ("member.removed", "ada"),
    ]
    assert [record.details for record in records[:2]] == [{"person": "lee"}, {"read_notices": False}]
    assert {record.via for record in records} == {"cli"}


@on_both_databases
async def test_the_log_is_filtered_by_chat_and_event(acme, kim):
    first, second = await said(kim), await said(kim)
    for chat in (first, second):
        await chat.share(person="lee")
        await chat.read()

    async def found(**filters):
        return [
            (r.chat_id, r.event.removeprefix("conversation.")) for r in await every_row(acme.audit, limit=1, **filters)
        ]

    assert await found(chat=first.id.upper()) == [(first.id, "view"), (first.id, "shared")]
    assert await found(event=" Conversation.Shared ") == [(second.id, "shared"), (first.id, "shared")]
    assert await found(chat=second.id, event="conversation.view") == [(second.id, "view")]
    for bad in ({"since": datetime(2030, 1, 1)}, {"until": date(2030, 1, 1)}, {"cursor": "junk"}, {"chat": " "}):
        assert await refusal(acme.audit(**bad)) == "invalid"


@on_both_databases
async def test_a_chats_records_are_paged_in_time_order_across_events(acme, kim):
    chat = await said(kim)
    for _ in range(3):
        await chat.share(person="lee")
        await chat.read()
        await chat.unshare(person="lee")
    for limit in (1, 2, 9):
        events = [record.event for record in await every_row(acme.audit, chat=chat.id, limit=limit)]
        assert events == ["conversation.unshared", "conversation.view", "conversation.shared"] * 3


async def test_an_unknown_event_is_refused_with_those_that_exist(acme):
    with pytest.raises(Invalid) as refused:
        await acme.audit(event="conversation.veiw")
    named = str(refused.value).removesuffix(".").partition(": ")[2].split(", ")
    manual = (Path(__file__).parents[3] / "docs/access.md").read_text().partition("| event | recorded for |")[2]
    cells = [row.split("|")[1] for row in manual.partition("\n\n")[0].splitlines()[2:]]
    assert sorted(named) == sorted(re.findall("`(.+?)`", "".join(cells)))


@on_both_databases
async def test_the_log_is_filtered_by_time_and_paged_where_times_are_equal(system):
    clock, start, day = Clock(), datetime(2030, 1, 1, tzinfo=UTC), timedelta(days=1)
    clock.frozen = start.timestamp()
    async with Chats.connect(replace(system.settings, clock=clock)) as chats:
        acme = chats.tenant((await system.tenant()).name)
        for names in ("abc", "defgh", "ij"):
            for name in names:
                await acme.put_person(name)
            clock.advance(day)
        records = await every_row(acme.audit, limit=2, since=start + day, until=start + 2 * day)
    assert [record.details["name"] for record in records] == list("hgfed")


@on_both_databases
async def test_the_database_itself_refuses_to_change_the_log(system, acme, database):
    before = await acme.audit()
    audit = "turnkeep.audit" if database == "postgres" else "audit"
    statements = [f"UPDATE {audit} SET actor = 'nobody'", f"DELETE FROM {audit}"]
    for statement in statements + [f"TRUNCATE {audit}"] * (database == "postgres"):
        with pytest.raises(Exception, match="append-only"):
            await system.chats.backend.store.write(lambda tx, sql: tx.run(text(sql)), statement)
    assert await acme.audit() == before


async def test_nothing_is_read_while_the_log_cannot_be_written(new_settings):
    async with running(new_settings()) as system:
        acme = await system.tenant()
        turn = await acme.as_person("kim").start("support", "refund 7")
        await turn.settled()
        chat = acme.as_person("kim").chat(turn.chat_id)
        jam = "CREATE TRIGGER jam BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'disk full'); END"
        await system.chats.backend.store.write(lambda tx: tx.run(text(jam)))
        reads = chat.read(), chat.log(), chat.export(), chat.pins(), turn.result(), anext(turn.stream())
        for read in (*reads, acme.as_person("olga").requests()):
            with pytest.raises(Exception, match="disk full"):
                await read
        assert (await chat.facts()).state == "waiting"
