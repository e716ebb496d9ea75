"""One stream tells a tab what to look at again."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from playwright.async_api import expect

from tests.system import answer, said


@pytest.fixture
def following(http, acme):
    @asynccontextmanager
    async def follow(name, chat):
        token = await acme.create_token(person=name)
        headers = {"Authorization": f"Bearer {token.secret}"}
        query = {"chat": chat, "requests": True}
        async with http.stream("GET", "/changes", params=query, headers=headers) as reply:
            events = (json.loads(line[5:]) async for line in reply.aiter_lines() if line.startswith("data:"))
            assert await anext(events) == {"changed": ["me"]}
            yield events, token

    return follow


async def told_of(events, subject):
    """What else is told until then."""
    told = set()
    async with asyncio.timeout(30):
        while subject not in told:
            told.update((await anext(events))["changed"])
    return told - {subject}


async def test_the_stream_tells_each_caller_only_of_what_they_can_see(system, following, acme, kim):
    chat, abroad = await said(kim), await system.tenant()
    foreign = await said(abroad.as_person("kim"))
    async with following("lee", foreign.id) as (outsider, token), following("kim", chat.id) as (owner, _):
        await answer(foreign.send("More"))
        await chat.rename("Marzipan")
        await told_of(owner, "chat")
        await chat.send("refund 42")
        assert await told_of(outsider, "requests") == set()

        await chat.share(person="lee")
        await told_of(outsider, "list")
        await acme.put_person("lee", content=False)
        assert "chat" not in await told_of(outsider, "me")
        await acme.revoke_token(token.id)
        assert [event async for event in outsider][-1]["code"] == "unauthenticated"


async def test_the_stream_tells_when_a_chat_expires(system, following, acme, kim, monkeypatch):
    await acme.configure(retention=timedelta(hours=1))
    chat = await said(kim)
    await kim.list()
    monkeypatch.setattr(system.settings.clock, "frozen", time.time())
    sent = (await chat.read()).turns[0].created_at.timestamp()
    monkeypatch.setattr(system.settings.clock, "ahead", sent + 3600 - 0.5 - system.settings.clock.frozen)
    async with following("kim", chat.id) as (events, _):
        system.settings.clock.ahead += 1
        assert await told_of(events, "chat") == {"list"}


@pytest.mark.slow
async def test_an_idle_tab_asks_nothing_and_still_hears_of_changes(console, acme, kim):
    chat = await said(kim, "First")
    await chat.mark("read")
    tab = await console("kim", chat.id, clock=True)
    await expect(tab.answers).to_have_count(1)
    asked = []
    tab.page.on("request", lambda request: asked.append(request.url))
    for _ in range(3):
        await tab.page.clock.fast_forward(2000)
        await tab.page.evaluate("fetch('static/logo.svg').then(reply => reply.text())")  # time for a poll to end
    assert sum(url.endswith("/facts") for url in asked) <= 1, "only as the stream opens"

    await said(kim, "Second")
    await expect(tab.rows).to_contain_text(["Echo: Second", "First"])
    await chat.rename("Marzipan")
    await expect(tab.title).to_have_text("Marzipan")
    await expect(tab.rows).to_contain_text(["Second", "Marzipan"])
    await acme.erase(chat=chat.id)
    await expect(tab.main).to_contain_text("This chat cannot be opened")
