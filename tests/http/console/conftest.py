from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from playwright.async_api import expect

from tests.http.console.page import CONTEXT, Console

SIGN_OUT = """async () => {
  (await import("/static/js/session.js")).session.set({});
  for (const storage of [localStorage, sessionStorage]) storage.clear();
}"""


class Browsers:
    """Loading the console costs more than most tests do, so a browser that a test has signed out of serves the next."""

    def __init__(self, browser, url):
        self._browser, self._url, self._idle = browser, url, []
        self.faults = []

    async def _new(self, **options):
        page = await (await self._browser.new_context(**CONTEXT | options)).new_page()
        ours = self._url, f"blob:{self._url}"
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", lambda note: "Content Security Policy" in note.text and self.faults.append(note.text))
        page.on("request", lambda sent: sent.url.startswith(ours) or self.faults.append(sent.url))
        return page

    @asynccontextmanager
    async def shared(self, viewport):
        page = self._idle.pop() if self._idle else await self._new()
        await page.set_viewport_size(viewport)
        yield page
        for other in page.context.pages[1:]:
            await other.close()
        await page.evaluate(SIGN_OUT)
        await page.unroute_all()
        await page.context.clear_cookies()
        self._idle.append(page)

    @asynccontextmanager
    async def with_clock(self, **options):
        """A clock cannot be taken out again."""
        page = await self._new(**options)
        await page.clock.install()
        yield page
        await page.context.close()


@pytest.fixture(scope="package")
def browsers(browser, url):
    return Browsers(browser, url)


@pytest.fixture
async def console(browsers, url, acme):
    """`await console("kim")`: kim's own browser, signed in by link. No page may throw, or reach another host."""

    async def signed_in(name, chat=None, *, approvals=False, viewport=CONTEXT["viewport"], clock=False, **options):
        opened = browsers.with_clock(**options) if clock else browsers.shared(viewport, **options)
        page = await pages.enter_async_context(opened)
        token = await acme.create_token(person=name)
        place = f"&chat={chat}" if chat else "&page=approvals" if approvals else ""
        await page.goto(f"{url}/#token={token.secret}{place}")
        await expect(page.locator(".account")).to_contain_text(name)
        return Console(page, token)

    browsers.faults = []
    async with AsyncExitStack() as pages:
        yield signed_in
    assert browsers.faults == []
