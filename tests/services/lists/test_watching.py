"""A console sleeps until a mark of one of its topics changes, or something expires. No wake-up is needed for that."""

from datetime import timedelta

import pytest

from tests.scripted import Script
from tests.system import Clock, answer, running, said
from turnkeep.services.chats.reading import Reader
from turnkeep.services.lists import expiring, watching
from turnkeep.store import backstop
from turnkeep.worker import App

DAY = timedelta(days=1)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
async def system(request, settings_on):
    script = Script()
    app = App([script.agent("support")])
    app.add(script.agent("trusting"), decided_by="sender")
    async with running(settings_on(request.param, clock=Clock()), app, script) as system:
        yield system


class Console:
    def __init__(self, system, person, chat=None):
        self._store = system.chats.backend.store
        self._tab = watching.Tab(Reader(person.actor, chat.id if chat else ""), system.settings.task_queue, False)

    async def look(self):
        return await self._store.read(watching.look, self._tab)

    async def hears_of(self, change):
        """The subjects that differ afterwards, or None if nothing would have woken it."""
        before = await self.look()
        marks = await self._store.read(backstop.marks, before.topics)
        await change
        if marks == await self._store.read(backstop.marks, before.topics):
            return None
        return {subject for subject, now in (await self.look()).seen.items() if now != before.seen.get(subject)}


async def test_other_peoples_chats_wake_only_those_who_decide_their_requests(system, acme, kim, lee):
    console, operators = Console(system, lee), Console(system, acme.as_person("olga"))
    assert await operators.hears_of(said(kim)) is None
    assert await console.hears_of(said(kim, "refund 1")) is None
    chat = await said(kim)
    assert await operators.hears_of(said(kim, "refund 2")) == {"requests"}
    assert await console.hears_of(acme.erase(chat=chat.id)) is None


async def test_a_change_of_access_takes_a_look_only_where_it_may_show(system, acme, kim, lee):
    chat, other = await said(kim), await said(kim)
    await chat.share(person="lee")
    tabs = Console(system, kim, chat), Console(system, kim, other), Console(system, lee)

    async def in_doubt_after(change):
        before = [(await tab.look()).standing for tab in tabs]
        await change
        return [(await tab.look()).standing != each for tab, each in zip(tabs, before, strict=True)]

    assert await in_doubt_after(acme.put_person("lee", content=True, teams=["desk"])) == [True, False, True]
    assert await in_doubt_after(acme.hold(chat=chat.id)) == [True] * 3
    assert await in_doubt_after(acme.configure(retention=DAY)) == [True] * 3


async def test_marks_tell_of_all_that_a_console_shows(system, acme, kim, lee):
    chat = await said(kim)
    owners, console = Console(system, kim, chat), Console(system, lee)
    assert "chat" in await owners.hears_of(acme.as_person("olga").chat(chat.id).read(reason="A complaint"))
    assert await console.hears_of(acme.put_person("lee", content=True, teams=["desk"])) >= {"me"}
    assert await console.hears_of(chat.share(team="desk")) == {"list"}

    async def rename_and_publish():
        await chat.rename("Marzipan")
        await kim.list()

    await kim.list()
    assert "list" in await Console(system, kim).hears_of(rename_and_publish())
    assert await console.hears_of(chat.rename("Nougat")) == {"list"}
    assert "chat" in await owners.hears_of(acme.remove_team("desk"))
    await chat.share(person="lee")
    await acme.put_service("app", content=True)
    services = await said(acme.as_service("app"), agent="trusting")  # on no list

    async def be_asked():
        await (await lee.chat(services.id).send("ask")).settled()

    assert await console.hears_of(be_asked()) == {"requests"}
    assert "list" in await console.hears_of(acme.erase(chat=chat.id))


async def test_a_look_says_when_the_next_thing_expires(system, monkeypatch):
    clock = system.settings.clock
    acme = await system.tenant(retention=10 * DAY)
    kim, olga = acme.as_person("kim"), acme.as_person("olga")
    chat = await said(kim)
    clock.advance(2 * DAY)
    await chat.rename("Marzipan")
    clock.advance(2 * DAY)
    await answer(chat.send("Again"))
    await said(acme.as_person("lee"), "refund")
    tabs = Console(system, kim, chat), Console(system, kim), Console(system, olga)

    async def days_left():
        return [(seconds := (await tab.look()).seconds) and round(seconds / 86400) for tab in tabs]

    assert await days_left() == [6, 8, 10]  # the first turn, the title, and the request
    clock.advance(7 * DAY)
    assert await days_left() == [1, 1, 3]
    clock.advance(4 * DAY)
    assert await days_left() == [None, None, None]
    assert "list" in await tabs[1].hears_of(acme.hold(chat=chat.id))
    assert "list" in await tabs[1].hears_of(acme.release(chat=chat.id))
    monkeypatch.setattr(expiring, "MOST_ROWS", 1)
    assert (await tabs[1].look()).seconds == pytest.approx(30, abs=30)
