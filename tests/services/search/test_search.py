"""Search finds what a plain scan of the caller's list finds, whether or not the index is up to date."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest
from sqlalchemy import update

from tests.services.privacy.looking import rows
from tests.system import Clock, running, said
from turnkeep import Invalid, NotFound
from turnkeep.services.privacy import retention
from turnkeep.services.search import index
from turnkeep.store import tables

# Each word as it is written, and the queries that find it.
FOUND_BY = {
    "Parcel": {"parc", "PARCEL"},
    "parcels": {"parc", "PARCEL", "parcels"},
    "Crème": {"creme"},
    "我的包裹": {"包裹"},
    "Zürich": {"zu"},
    "refunded": {"refunded"},
    "unrefunded": set(),
}
QUERIES = [*sorted(set().union(*FOUND_BY.values())), "creme parc"]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
async def system(request, settings_on):
    async with running(settings_on(request.param, clock=Clock())) as system:
        yield system


async def build_index(system):
    after = ""
    while after is not None:
        after = await index.build_batch(system.chats.backend.store, after)


async def expire(system):
    store = system.chats.backend.store
    for tenant_id in await store.read(retention.tenants_to_sweep):
        await store.write(retention.expire_turns, tenant_id, 0)


async def found(person, query, limit=20):
    pages = [await person.search(query, limit=limit)]
    while pages[-1].cursor:
        pages.append(await person.search(query, limit=limit, cursor=pages[-1].cursor))
    return [(row.chat_id, row.turn_id) for page in pages for row in page.rows]


async def listed_pages(person):
    listed = [row for archived in (False, True) for row in (await person.list(archived=archived, limit=200)).rows]
    listed.sort(key=lambda row: (row.last_activity, row.id), reverse=True)
    return [await person.chat(row.id).read(limit=200) for row in listed]


def scan(pages, query):
    def has(*texts):
        words = " ".join(filter(None, texts)).split()
        return set(query.split()) <= set().union(*(FOUND_BY.get(word, ()) for word in words))

    matching = {page.id: [turn.id for turn in page.turns if has(turn.message, turn.answer)] for page in pages}
    return [(page.id, (matching[page.id] or [None])[-1]) for page in pages if matching[page.id] or has(page.title)]


@pytest.mark.slow
async def test_it_agrees_with_a_plain_scan_through_sends_edits_shares_deletes_and_expiry(system, monkeypatch):
    monkeypatch.setattr(index, "FILTER_TURNS", 3)
    acme = await system.tenant(retention=timedelta(days=10), deleters="everyone")
    await acme.put_person("lee", content=True, teams=["desk"])
    kim, lee, dice = acme.as_person("kim"), acme.as_person("lee"), random.Random(system.settings.database_url[:6])
    steps = 14 * ["send"] + 2 * ["start", "edit", "delete turn", "share", "age", "age", "index", "index"]
    steps += ["fork", "import", "switch", "rename", "unshare", "archive", "remove", "delete", "expire", "expire"]
    dice.shuffle(steps)
    turns, hits, pages = [], 0, []

    def text():
        return " ".join(dice.sample(sorted(FOUND_BY), dice.choice((1, 1, 2))))

    async def sent(sending):
        turns.append(await (await sending).settled())

    for step in ("start", "share", *steps, "age", "age", "age", "age", "expire", "send", "index"):
        if not pages:
            step = "start"
        else:
            page = max(dice.choices(pages, k=2), key=lambda each: each.turn_count)
            chat, turn = kim.chat(page.id), dice.choice(page.turns)
        match step:
            case "start":
                await sent(kim.start("support", text()))
            case "send":
                await sent(chat.send(text()))
            case "fork":
                await sent(chat.fork(text()))
            case "edit":
                await sent(chat.edit(turn.id, text()))
            case "switch":
                with suppress(NotFound):
                    await chat.switch(next((each for each in turns if each.chat_id == chat.id), turn).id)
            case "import":
                said_before = [{"role": role, "content": text()} for role in 4 * ["user", "assistant"]]
                await kim.import_chat("support", said_before)
            case "rename":
                await chat.rename(text())
            case "share":
                await chat.share(**dice.choice([{"person": "lee"}, {"team": "desk"}]))
            case "unshare":
                await chat.unshare(person="lee")
            case "archive" | "remove":
                await chat.mark(step)
            case "delete turn":
                await chat.turn(turn.id).delete()
            case "delete":
                await chat.delete()
            case "age":
                system.settings.clock.advance(timedelta(days=2.1))
            case "expire":
                await expire(system)
            case "index":
                await build_index(system)
        pages = await listed_pages(kim)
        for person, theirs in ((kim, pages), (lee, await listed_pages(lee))):
            for query in dice.sample(QUERIES, 2):
                expected = scan(theirs, query)
                assert await found(person, query, limit=2) == expected, (step, query)
                hits += len(expected)
    assert hits > 50


async def test_the_sweep_indexes_so_that_turns_are_not_read_and_a_spoilt_index_hides_nothing(system, kim, monkeypatch):
    chats = [await said(kim, f"My parcel {number}", turn_id=f"turn {number}") for number in (4711, 4712)]
    await system.chats.sweep()
    read, texts_of = [], index.texts_of
    monkeypatch.setattr(index, "texts_of", lambda key, turn: read.append(turn.id) or texts_of(key, turn))
    [row] = (await kim.search("4711")).rows
    assert (row.chat_id, row.title, row.snippet, read) == (
        chats[0].id,
        "My parcel 4711",
        "My parcel 4711",
        ["turn 4711"],
    )
    await system.chats.backend.store.write(lambda tx: tx.run(update(tables.search_filters).values(terms=b"spoilt")))
    assert await found(kim, "4712") == [(chats[1].id, "turn 4712")]


async def test_no_word_is_stored_and_no_filter_outlasts_a_turn_in_it(system):
    acme = await system.tenant(retention=timedelta(days=10), deleters="everyone")
    kim = acme.as_person("kim")
    deleted, expired = [await said(kim, "Marzipan", turn_id=name) for name in ("deleted", "expired")]
    system.settings.clock.advance(timedelta(days=6))
    for chat in (deleted, expired):
        await (await chat.send("Nougat")).settled()
    await build_index(system)
    one, other = [(await rows(system, "search_filters", chat_id=chat.id))[0].terms for chat in (deleted, expired)]
    assert not any(one[at : at + 6] in other for at in range(len(one) - 5))
    assert len(await found(kim, "marzipan")) == 2
    assert b"marzipan" not in (await system.raw_database()).lower()
    assert [(each.chat_id, each.details) for each in (await acme.audit(event="search")).rows] == [(None, {})]

    await deleted.turn("deleted").delete()
    assert await rows(system, "search_filters", chat_id=deleted.id) == []
    system.settings.clock.advance(timedelta(days=6))
    assert await found(kim, "marzipan") == []
    await acme.hold(chat=expired.id)
    assert await found(kim, "marzipan") == [(expired.id, "expired")]
    await acme.release(chat=expired.id)
    await expire(system)
    assert await rows(system, "search_filters", chat_id=expired.id) == []
    assert len(await found(kim, "nougat")) == 2


async def test_a_filter_is_not_saved_if_a_turn_was_deleted_while_it_was_built(system, acme, kim, monkeypatch):
    chat, store = await said(kim, "Marzipan", turn_id="one"), system.chats.backend.store
    await (await chat.send("Nougat")).settled()
    write = store.write

    async def delete_and_write(*args):
        monkeypatch.undo()
        await acme.as_operator().chat(chat.id).turn("one").delete()
        return await write(*args)

    monkeypatch.setattr(store, "write", delete_and_write)
    await build_index(system)
    assert await rows(system, "search_filters", chat_id=chat.id) == []
    await build_index(system)
    assert len(await rows(system, "search_filters", chat_id=chat.id)) == 1


async def test_a_cursor_of_another_list_is_refused(kim):
    with pytest.raises(Invalid):
        await kim.search("parcel", cursor="MTI")
