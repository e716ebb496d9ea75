import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.http.console.page import Console

expect.set_options(timeout=30_000)

# Without a graphics card, animations and a large window cost more than all the rest.
CONTEXT = {
    "permissions": ["clipboard-read", "clipboard-write"],
    "reduced_motion": "reduce",
    "viewport": {"width": 900, "height": 600},
}


@pytest.fixture(scope="package")
async def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        yield browser
        await browser.close()


@pytest.fixture
async def console(browser, url, acme):
    """`await console("kim")`: kim's own browser, signed in by link. No page may throw, or reach another host."""
    contexts, faults = [], []

    async def signed_in(name, chat=None, **options):
        contexts.append(await browser.new_context(**CONTEXT | options))
        page = await contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda note: "Content Security Policy" in note.text and faults.append(note.text))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        token = await acme.create_token(person=name)
        await page.goto(f"{url}/#token={token.secret}" + (f"&chat={chat}" if chat else ""))
        await expect(page.locator(".account")).to_contain_text(name)
        return Console(page)

    yield signed_in
    for context in contexts:
        await context.close()
    assert faults == []
