"""Readers who keep up share a read, which must notice all that a reader's own would."""

import asyncio
from datetime import timedelta

import pytest

from tests.services.access.test_sharing import ENDINGS
from tests.system import Clock, running, unique
from turnkeep import Chats
from turnkeep.core.stream import Event
from turnkeep.services.chats import reading
from turnkeep.services.chats.reading import Reader
from turnkeep.services.turns import stream
from turnkeep.store.wakeups import Wakeups


async def following(system, person, turn):
    """A permit, and a second event that is stored with no change to the chat."""
    store = system.chats.backend.store
    await anext(turn.stream())
    _, permit = await store.read(reading.events, Reader(person.actor, turn.chat_id), turn.id, 0)
    await store.write(stream.append, [(permit.turn, Event("text", f" of {turn.id}", offset=2))])
    return permit


async def test_each_reader_gets_their_own_chats_events_from_their_own_offset(system, acme, kim):
    turns = [await kim.start("support", f"hold {unique('gate')}") for _ in range(2)]
    one, other = [await following(system, kim, turn) for turn in turns]
    await acme.put_person("kim", content=True)  # as she was
    await acme.put_person("newcomer", content=True)
    asked = [(one, 0), (one, 1), (one, 2), (other, 1)]
    found = await asyncio.gather(*(system.chats.backend.followers.events_after(*each) for each in asked))
    first, second = (f" of {turn.id}" for turn in turns)
    assert [[event.text for event in events] for events in found] == [["Thinking", first], [first], [], [second]]
    await asyncio.gather(*(turn.stop() for turn in turns))


LAPSES = {name: end for name, (end, _) in ENDINGS.items()} | {
    "the team itself": lambda acme, chat: acme.remove_team("desk"),
    "a setting": lambda acme, chat: acme.configure(reason_readers="everyone"),
    "an erasure": lambda acme, chat: acme.erase(chat=chat.id),
}


@pytest.mark.parametrize("lapse", LAPSES)
async def test_a_permit_lapses_with_any_change_of_access(system, acme, kim, lee, lapse):
    await acme.put_person("lee", content=True, teams=["desk"])
    turn = await kim.start("support", f"hold {(gate := unique('gate'))}")
    await kim.chat(turn.chat_id).share(team="desk")
    permit, followers = await following(system, lee, turn), system.chats.backend.followers
    assert len(await followers.events_after(permit, 1)) == 1
    await LAPSES[lapse](acme, kim.chat(turn.chat_id))
    assert await followers.events_after(permit, 1) is None
    system.script.open(gate)


async def test_a_permit_lapses_when_its_turn_expires(settings_on):
    async with running(settings_on("sqlite", clock=(clock := Clock()))) as system:
        kim = (await system.tenant(retention=timedelta(days=1))).as_person("kim")
        permit = await following(system, kim, await kim.start("support", f"hold {(gate := unique('gate'))}"))
        clock.advance(timedelta(days=2))
        assert await system.chats.backend.followers.events_after(permit, 1) is None
        system.script.open(gate)


async def test_a_reader_hears_of_a_stop_though_every_wake_up_is_lost(new_settings, monkeypatch):
    monkeypatch.setattr(Wakeups, "announce", lambda *_: None)
    monkeypatch.setattr("turnkeep.client.sender._REVIVE_SECONDS", 3600)
    settings = new_settings()
    elsewhere = new_settings(database_url=settings.database_url, root_key=settings.root_key, clock=Clock())
    async with running(settings) as system, Chats.connect(elsewhere) as chats:
        acme = await system.tenant()
        turn = await acme.as_person("kim").start("support", f"hold {unique('gate')}")
        events = chats.tenant(acme.name).as_person("kim").chat(turn.chat_id).turn(turn.id).stream()
        assert (await anext(events)).text == "Thinking"
        ending = asyncio.ensure_future(anext(events))
        await turn.stop()
        assert (await ending).state == "cancelled"
