"""The console as it is deployed: on PostgreSQL, behind an HTTPS proxy, with people who sign in by JWT."""

import asyncio
import os
from decimal import Decimal
from unittest.mock import patch

import pytest
from playwright.async_api import expect
from pydantic_ai import Agent

from tests.fake_provider import FakeProvider, Reply
from tests.http.console.agents import PICTURE
from tests.http.console.page import CONTEXT, Console
from tests.http.console.proxy import https_proxy
from tests.scripted import Script, lookup
from tests.system import running, unique
from turnkeep import Budget, Chats
from turnkeep.http.app import create_app
from turnkeep.http.server import serving
from turnkeep.worker import App


def look_up_first(request):
    return "Found it." if request.body["messages"][-1]["role"] == "tool" else Reply(calls=[("lookup", {"note": "42"})])


@pytest.fixture(scope="module")
async def system(settings_on):
    script = Script()
    async with FakeProvider(look_up_first) as priced:
        app = App([script.agent("support")])
        app.add(Agent(priced.pydantic_model(), name="thrifty", tools=[lookup]), budget=Budget(cost=Decimal("0.0003")))
        async with running(settings_on("postgres"), app, script) as system:
            yield system


@pytest.fixture(scope="module")
async def proxy(system, provider, tmp_path_factory):
    """The server has a client of its own, so it hears of the worker's changes only through the database."""
    folder = tmp_path_factory.mktemp("proxy")
    async with Chats.connect(system.settings) as chats:
        with patch.dict(os.environ, provider.settings):
            app = create_app(chats)
        async with serving(app) as upstream, https_proxy(upstream, folder) as url:
            yield url, folder / "access.log"


@pytest.fixture
async def console(browser, proxy, provider, acme):
    contexts = []

    async def signed_in(name, place=""):
        contexts.append(await browser.new_context(**CONTEXT, ignore_https_errors=True))
        page, token = await contexts[-1].new_page(), provider.token(acme.name, name)
        await page.goto(f"{proxy[0]}/#token={token}{place}")
        await expect(page.locator(".account")).to_contain_text(name)
        return Console(page, token)

    yield signed_in
    for context in contexts:
        await context.close()


@pytest.mark.slow
async def test_a_person_chats_by_jwt_through_the_proxy_and_grants_a_budget_in_dollars(system, proxy, console, acme):
    tab, gate, olga = await console("olga"), unique("gate"), acme.as_person("olga")
    [cookie] = await tab.page.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")

    await tab.page.locator("[type=file]").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": PICTURE})
    await tab.say(f"hold {gate}")
    await expect(tab.answers).to_have_text("Thinking")  # so the proxy holds no stream back
    await expect(tab.turns.locator("img")).to_have_js_property("naturalWidth", 3)
    system.script.open(gate)
    await expect(tab.answers).to_have_text("Thinking and done")

    turn = await olga.start("thrifty", "Look")
    await tab.open(olga.chat(turn.chat_id))
    # At gpt-4o's prices, a request of 100 tokens in and 10 out costs $0.00035.
    await expect(tab.cards.locator("dd")).to_have_text(["$0.00035", "$0.0003", "$0.0003"])
    await tab.button("Grant").click()
    await expect(tab.answers).to_have_text("Found it.")
    await tab.button("Tool calls and cost").click()
    await expect(tab.page.locator(".turn-details dd").first).to_have_text("$0.0007")

    await tab.choose("Sign out", menu="Account")
    await expect(tab.page.get_by_label("Token")).to_be_visible()
    assert await tab.page.context.cookies() == []
    logged = proxy[1].read_text()
    assert "/v1/chats" in logged and tab.token not in logged and gate not in logged


@pytest.mark.slow
async def test_of_two_operators_who_decide_at_once_one_counts_and_both_are_told(console, acme, kim):
    turn = await kim.start("support", "refund 42")
    olga, ada = await asyncio.gather(*(console(name, "&page=approvals") for name in ("olga", "ada")))
    async with olga.holding("**/approve") as approval, ada.holding("**/deny") as denial:
        await olga.button("Approve").click()
        await ada.button("Deny").click()
        both = [await approval.get(), await denial.get()]
        await asyncio.gather(*(route.fallback() for route in both))
        done = await turn.result()

    [record] = (await acme.audit(event="request.decided")).rows
    is_approved = record.actor == "olga"
    assert (done.answer == "Result: refunded 42") == is_approved
    for tab in (olga, ada):
        await expect(tab.cards).to_contain_text("Approved by olga" if is_approved else "Denied by ada")
    winner, loser = (olga, ada) if is_approved else (ada, olga)
    await expect(loser.cards).to_contain_text("came too late")
    await expect(winner.cards).not_to_contain_text("came too late")
