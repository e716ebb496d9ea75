"""Ratings: whose they are, what operators see of them, and when they go."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.system import said, unique
from turnkeep import Busy, Invalid, NotFound, ReasonRequired, TooLarge


async def ratings(chat, **options):
    return [(each.rating, each.comment, each.yours) for each in (await chat.read(**options)).ratings]


async def totals(session, **options):
    return [(each.agent, each.up, each.down, each.comments) for each in await session.rating_totals(**options)]


async def test_each_person_has_one_rating_of_a_turn_which_they_can_change_and_take_back(system, acme, kim, lee):
    chat, olga, word = await said(kim, turn_id="one"), acme.as_person("olga"), unique("rude")
    await chat.share(person="lee")
    await chat.turn("one").rate("up")
    await chat.turn("one").rate(" Down", comment=f" So {word} ")
    await (await lee.by_signal.chat(chat.id).turn("one").rate("up")).outcome()
    assert await ratings(chat) == [("down", f"So {word}", True)]
    assert await ratings(lee.chat(chat.id)) == [("up", None, True)]
    assert word.encode() not in await system.raw_database()

    [commented] = (await olga.commented_turns()).rows
    assert (commented.chat_id, commented.turn_id) == (chat.id, "one")
    with pytest.raises(ReasonRequired):
        await ratings(olga.chat(chat.id))
    assert await ratings(olga.chat(chat.id), reason="Why") == [("down", f"So {word}", False), ("up", None, False)]

    await chat.turn("one").rate(None)
    assert (await ratings(chat), await totals(olga)) == ([], [("support", 1, 0, 0)])


async def test_totals_are_by_agent_and_whole_day_and_lose_what_is_erased(acme, kim):
    olga, chats = acme.as_person("olga"), []
    for agent, rating in (("support", "up"), ("support", "down"), ("sales", "down")):
        chats.append(await said(kim, agent=agent, turn_id=agent + rating, data_subject="ann"))
        await chats[-1].turn(agent + rating).rate(rating, comment="Hm" if agent == "sales" else "")
    await (await chats[0].fork("A fork copies no rating")).settled()
    assert await totals(olga) == [("sales", 0, 1, 1), ("support", 1, 1, 0)]
    [today] = await olga.rating_totals(agent="sales")
    assert await totals(olga, agent=" Sales") == [("sales", 0, 1, 1)]
    assert [each.agent for each in (await olga.commented_turns(agent="SALES")).rows] == ["sales"]
    assert await totals(olga, agent="nobody") == []
    morning, evening = (datetime.combine(today.day, at, UTC) for at in (datetime.min.time(), datetime.max.time()))
    assert await totals(olga, since=evening) == await totals(olga, until=morning + timedelta(microseconds=1)) != []
    assert await totals(olga, until=morning) == await totals(olga, since=morning + timedelta(days=1)) == []
    exported = [each.data async for each in acme.export_subject("ann", reason="Asked") if each.kind == "rating"]
    assert sorted(str(each.comment) for each in exported) == ["Hm", "None", "None"]
    await acme.erase(chat=chats[2].id)
    await acme.as_operator().chat(chats[1].id).turn("supportdown").delete()
    assert await totals(olga) == [("support", 1, 0, 0)]


async def test_a_rating_that_makes_no_sense_is_refused(sqlite_system):
    chat = await said((await sqlite_system.tenant()).as_person("kim"), turn_id="one")
    waiting = await chat.send("refund 42")
    for refusal, turn, rating, comment in [
        (Invalid, "one", "sideways", None),
        (Invalid, "one", None, "Why"),
        (TooLarge, "one", "up", "x" * 2001),
        (NotFound, "two", "up", None),
        (Busy, waiting.id, "up", None),
    ]:
        with pytest.raises(refusal):
            await chat.turn(turn).rate(rating, comment=comment)
    assert await ratings(chat) == []
