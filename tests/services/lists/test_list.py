import asyncio
from functools import partial

import pytest

from tests.services.access.helpers import every_row, listed, on_both_databases, refusal
from tests.services.lists.seed import seed_chats
from tests.system import answer, said, unique


async def only_row(session, **filters):
    [row] = (await session.list(**filters)).rows
    return row


@on_both_databases
async def test_45_chats_with_one_timestamp_come_once_each_in_full_pages(system, acme, kim):
    seeded = await seed_chats(system.chats, acme, "kim", 45, at_a_time=45)
    rows = await every_row(kim.list, limit=20)
    assert len({row.last_activity for row in rows}) == 1
    assert [row.id for row in rows] == [chat.id for chat in seeded]


async def test_own_shared_and_team_chats_merge_into_one_order_with_pins_first(system, acme, kim, lee):
    await acme.put_person("kim", content=True, teams=["red", "blue"])
    own = await seed_chats(system.chats, acme, "kim", 4, team="red")
    red = await seed_chats(system.chats, acme, "lee", 4, team="red")
    blue = await seed_chats(system.chats, acme, "lee", 4, team="blue", agent="sales")
    await lee.chat(red[0].id).share(team="blue")
    await lee.chat(red[0].id).share(person="kim")
    pinned, archived, removed = [red[3], own[3]], blue[1], red[1]
    for chat in pinned:
        await kim.chat(chat.id).pin()
    await kim.chat(archived.id).archive()
    await kim.chat(removed.id).remove()

    rest = set(own + red + blue) - {*pinned, archived, removed}
    order = [chat.id for group in (pinned, rest) for chat in sorted(group, reverse=True)]
    for limit in (1, 3, 10):
        assert await listed(kim, limit=limit) == order
    assert await listed(kim, archived=True) == await listed(kim, archived=True, agent="sales") == [archived.id]
    assert await listed(kim, agent=" Sales ", limit=2) == [chat.id for chat in blue if chat != archived]
    assert await listed(lee) == [chat.id for chat in sorted(red + blue, reverse=True)]


@on_both_databases
async def test_the_chats_of_many_teams_come_once_each_in_order_also_where_the_teams_share_one(system, acme, kim, lee):
    teams = [f"team-{number}" for number in range(7)]
    await acme.put_person("kim", content=True, teams=teams)
    seeded = []
    for count, team in enumerate(teams):
        seeded += await seed_chats(system.chats, acme, "lee", count, team=team, at_a_time=2, apart=100_000)
    common = await said(lee, "Chat of all")
    for team in teams:
        await common.share(team=team)
    order = [common.id, *(chat.id for chat in sorted(seeded, reverse=True))]

    assert await listed(kim, limit=2) == await listed(kim, limit=5, agent="Support") == order
    assert [row.chat_id for row in await every_row(partial(kim.search, "chat"), limit=2)] == order
    by_share = await every_row(partial(kim.list, shared=True, agent="support"), limit=2)
    assert [row.id for row in by_share] == [row.id for row in (await kim.list(shared=True, limit=50)).rows]
    assert sorted(row.id for row in by_share) == sorted(order)
    await answer(lee.chat(order[-1]).send("Back"))
    assert await listed(kim, limit=50) == [order[-1], *order[:-1]]


async def test_a_chat_that_another_agent_takes_over_moves_to_that_agents_filter(acme, kim, lee):
    await acme.put_person("lee", content=True, teams=["desk"])
    chat = await said(kim)
    await chat.share(team="desk")
    await answer(chat.send("Hi", agent="sales"))
    for person in (kim, lee):
        assert (await listed(person, agent="support"), await listed(person, agent="sales")) == ([], [chat.id])


async def test_a_row_has_its_fields_and_loses_its_text_with_the_permission(acme, kim, lee):
    await (await said(lee)).share(person="kim")
    chat = await said(kim, "say  Line one\r\nline two")
    row = (await kim.list()).rows[0]
    fields = {
        "id": chat.id,
        "title": "say Line one line two",
        "title_by_model": False,
        "preview": "Line one line two",
        "agent": "support",
        "last_activity": (await chat.facts()).last_activity,
        "state": "done",
        "unread": True,
        "pinned": False,
        "archived": False,
        "shared_with_you": False,
        "shared_at": None,
    }
    assert {name: getattr(row, name) for name in row.__struct_fields__} == fields
    await acme.put_person("kim", content=False)
    row = await only_row(kim)
    assert {name: getattr(row, name) for name in row.__struct_fields__} == fields | {"title": None, "preview": None}


async def test_each_state_shows_in_the_next_list_as_its_viewer_would_put_it(system, acme, kim):
    olga, gate = acme.as_person("olga"), unique("gate")
    chat = await said(kim)
    await chat.share(person="olga")

    async def states():
        return (await only_row(kim)).state, (await only_row(olga)).state

    assert await states() == ("done", "done")
    await chat.send(f"hush {gate}")
    assert await states() == ("running", "running")
    assert (await only_row(kim)).preview == f"hush {gate}"
    await chat.stop()
    assert await states() == ("cancelled", "cancelled")
    for message in ("refund 7", "ask Paint"):
        await (await chat.send(message, if_busy="interrupt")).settled()
        assert await states() == ("waiting", "waiting_for_you")
    await (await chat.send("fail badly", if_busy="interrupt")).settled()
    assert await states() == ("failed", "failed")


async def test_a_chat_is_unread_from_each_activity_until_it_is_marked_or_written_in(system, acme, kim, lee):
    gate = unique("gate")
    await acme.put_person("lee", content=True, teams=["desk"])
    chat = await said(kim)
    await chat.share(team="desk")

    async def unread():
        return (await only_row(kim)).unread, (await only_row(lee)).unread

    await chat.read()
    assert await unread() == (True, True)
    await chat.mark_read()
    assert await unread() == (False, True)
    turn = await lee.chat(chat.id).send(f"hold {gate}")
    assert await unread() == (True, False)
    system.script.open(gate)
    await turn.settled()
    assert await unread() == (True, True)


async def test_stopping_a_queued_turn_is_activity(kim):
    chat = await said(kim, "refund 7")
    queued = await chat.send("And then", if_busy="queue")
    before = await only_row(kim)
    await queued.stop()
    after = await only_row(kim)
    assert (before.unread, after.unread, after.state) == (False, True, "waiting")
    assert after.last_activity > before.last_activity


async def test_titles_marks_and_shares_are_no_activity(kim):
    chat = await said(kim)
    await chat.mark_read()
    before = await only_row(kim)
    await chat.rename("Plans")
    await chat.pin()
    await chat.archive()
    await chat.share(person="lee")
    after = await only_row(kim, archived=True)
    assert (after.title, after.pinned, after.archived) == ("Plans", True, True)
    assert (after.unread, after.last_activity) == (False, before.last_activity)


@pytest.mark.parametrize("audience", [{"person": "lee"}, {"team": "desk"}], ids=["person", "team"])
async def test_a_removed_chat_stays_hidden_until_its_remover_restores_pins_reads_or_writes(acme, kim, lee, audience):
    await acme.put_person("lee", content=True, teams=["desk"])
    chat = await said(kim)
    await chat.share(**audience)
    theirs = lee.chat(chat.id)
    await theirs.remove()
    await theirs.read()
    await answer(chat.send("Anyone there?"))
    assert (await listed(kim), await listed(lee)) == ([chat.id], [])
    for bring_back in (theirs.restore, theirs.mark_read, lambda: answer(theirs.send("Back")), theirs.pin):
        await bring_back()
        assert await listed(lee) == [chat.id]
        await theirs.remove()
        assert await listed(lee) == []


@pytest.mark.parametrize("audience", [{"person": "lee"}, {"team": "desk"}], ids=["person", "team"])
async def test_a_share_that_is_made_again_keeps_a_pin_and_undoes_a_removal(system, acme, kim, lee, audience):
    await acme.put_person("lee", content=True, teams=["desk"])
    pinned, removed = (kim.chat(chat.id) for chat in await seed_chats(system.chats, acme, "kim", 2))
    await asyncio.gather(pinned.share(**audience), removed.share(**audience))
    await asyncio.gather(lee.chat(pinned.id).pin(), lee.chat(removed.id).remove())
    await asyncio.gather(pinned.unshare(**audience), removed.unshare(**audience))
    assert await listed(lee) == []
    await asyncio.gather(pinned.share(**audience), removed.share(**audience))
    assert [(row.id, row.pinned) for row in (await lee.list()).rows] == [(pinned.id, True), (removed.id, False)]


async def test_a_one_off_job_is_on_no_list(kim):
    await said(kim, trigger="webhook")
    assert await listed(kim) == []


@pytest.mark.parametrize(
    ("message", "whole"),
    [("x" * 76 + " 👨‍👩‍👧‍👦 and more", "x" * 76), ("漢" * 200, "漢" * 79)],
    ids=["emoji", "Chinese"],
)
async def test_a_long_message_gives_a_short_title_and_preview_of_whole_graphemes(kim, message, whole):
    await said(kim, message)
    row = await only_row(kim)
    assert row.title == whole + "…"
    assert 0 < len(row.preview) <= 48
    assert len(row.preview.encode()) <= 100


@on_both_databases
async def test_a_title_keeps_nul_mends_a_lone_surrogate_and_has_a_limit(kim):
    chat = await said(kim, "a\x00b")
    assert (await only_row(kim)).title == "a\x00b"
    await chat.rename("\ud83d" + "x" * 79)
    assert await refusal(chat.rename("x" * 81)) == "too_large"
    assert (await only_row(kim)).title == "\ufffd" + "x" * 79


async def test_a_bad_page_request_is_refused(kim):
    for bad in ({"limit": 0}, {"cursor": "junk"}, {"cursor": 7}, {"agent": " "}, {"archived": "false"}):
        assert await refusal(kim.list(**bad)) == "invalid"
    assert await refusal(kim.list(limit=201)) == "too_large"
