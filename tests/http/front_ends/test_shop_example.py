"""examples/shop in Chromium: its page on one origin, the API on another, and its worker in a process of its own."""

import asyncio
import base64
import os
import runpy
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from playwright.async_api import expect

from tests.fake_provider import FakeProvider, Reply
from tests.http.front_ends.conftest import PICTURE
from tests.node import run_node
from tests.system import environment, eventually
from turnkeep import Chats
from turnkeep.http import create_app
from turnkeep.http.server import serving
from turnkeep.local.processes import free_port

EXAMPLE = Path(__file__).parents[3] / "examples/shop"


@asynccontextmanager
async def worker(settings, provider):
    model = {"SHOP_MODEL": "openai-chat:gpt-4o", "OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none"}
    command = sys.executable, "-m", "turnkeep", "worker", str(EXAMPLE / "assistant.py")
    process = await asyncio.create_subprocess_exec(*command, env=os.environ | environment(settings) | model)
    try:
        yield
    finally:
        process.kill()
        await process.wait()


@pytest.mark.slow
async def test_a_customer_shops_through_a_reload_and_a_killed_worker(settings_on, browser, tmp_path):
    site, settings = runpy.run_path(str(EXAMPLE / "website.py")), settings_on("sqlite")
    provider = FakeProvider(
        Reply(calls=[("find_order", {"number": 42})]),
        "It is on its way.",
        Reply(calls=[("refund", {"number": 42})]),
        "You will have it back soon.",
        Reply("That looks like a crack in", ending="hang"),
        "I see a chipped spout.",
    )
    async with provider, Chats.connect(settings) as chats, AsyncExitStack() as stack:
        first_worker = await stack.enter_async_context(AsyncExitStack())
        await first_worker.enter_async_context(worker(settings, provider))
        await run_node(EXAMPLE / "web", "build.js", str(tmp_path))
        await (acme := chats.tenant("acme")).configure()
        api_port = free_port()
        site_url = await stack.enter_async_context(serving(site["website"](tmp_path, f"http://127.0.0.1:{api_port}")))
        with patch.dict(os.environ, site["sign_in_settings"](site_url, "acme")):
            await stack.enter_async_context(serving(create_app(chats, cors_origins=[site_url]), port=api_port))
        page, faults = await stack.enter_async_context(await browser.new_page()), []
        page.on("pageerror", lambda error: faults.append(error))
        await page.goto(site_url)
        await eventually(acme.as_operator().agents, 120)
        answers = page.locator("article.assistant")

        async def say(text):
            await page.get_by_label("Message").fill(text)
            await page.get_by_role("button", name="Send").click()

        await say("Where is order 42?")
        await expect(page.get_by_label("Order 42")).to_contain_text("Blue teapot: shipped")

        await say("Refund it")
        await page.get_by_role("button", name="Yes, refund it").click()
        await expect(answers.last).to_contain_text("Order 42 is refunded.You will have it back soon.")

        await page.get_by_label("Picture").set_input_files(
            {"name": "pot.png", "mimeType": "image/png", "buffer": base64.b64decode(PICTURE)}
        )
        await say("It came like this")
        await expect(answers.last).to_have_text("That looks like a crack in")
        assert len(provider.requests[-1].said("image")) == 1

        await page.reload()
        await expect(answers.last).to_have_text("That looks like a crack in")
        await expect(page.get_by_alt_text("pot.png")).to_have_js_property("naturalWidth", 1)

        await first_worker.aclose()
        await stack.enter_async_context(worker(settings, provider))
        await expect(answers.last).to_have_text("I see a chipped spout.", timeout=120_000)
        await expect(page.get_by_role("button", name="Send")).to_be_enabled()
        await expect(answers).to_have_count(3)
        await expect(page.get_by_role("alert")).to_have_count(0)
        assert (len(provider.requests), faults) == (6, [])
