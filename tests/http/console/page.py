"""The console, as a person finds their way around it."""

import asyncio
from contextlib import asynccontextmanager

# Without a graphics card, animations and a large window cost more than all the rest.
CONTEXT = {
    "permissions": ["clipboard-read", "clipboard-write"],
    "reduced_motion": "reduce",
    "viewport": {"width": 900, "height": 600},
}


class Console:
    def __init__(self, page, token):
        self.page, self.token = page, token
        self.body, self.toasts = page.locator("body"), page.locator(".toast")
        self.cards, self.unsent = page.locator(".request"), page.locator(".unsent")
        self.main, self.dialog = page.get_by_role("main"), page.get_by_role("dialog")
        self.input = page.get_by_label("Message", exact=True)
        self.title = page.locator(".page-header h1")
        self.rows, self.turns = page.locator("a.row"), page.locator(".turn")
        self.answers = page.locator(".answer .markdown")

    @property
    def chat_id(self):
        return self.page.url.partition("#chat=")[2]

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def say(self, message):
        await self.input.fill(message)
        await self.input.press("Enter")

    async def choose(self, item, menu="Chat actions"):
        await self.button(menu).click()
        await self.page.get_by_role("menuitem", name=item, exact=True).click()

    async def menu_items(self):
        await self.button("Chat actions").click()
        await self.page.get_by_role("menu").wait_for()
        items = await self.page.get_by_role("menuitem").all_inner_texts()
        await self.page.keyboard.press("Escape")
        return items

    async def open(self, chat):
        await self.page.locator(f"a.row[href$='{chat.id}']").click()

    async def sign_in(self, token):
        await self.page.get_by_label("Token").fill(token.secret)
        await self.page.keyboard.press("Enter")
        await self.page.locator(".account").wait_for()

    @asynccontextmanager
    async def holding(self, pattern):
        """A slow line: calls that match wait in a queue, for the test to pass them on or fail them."""
        held = asyncio.Queue()

        def hold(route):
            held.put_nowait(route)

        await self.page.route(pattern, hold)
        yield held
        while not held.empty():
            await held.get_nowait().fallback()
        await self.page.unroute(pattern, hold)

    @asynccontextmanager
    async def failing(self, pattern):
        problem = {"status": 503, "code": "unavailable", "detail": "Temporal is out of reach."}
        await self.page.route(pattern, lambda route: route.fulfill(status=503, json=problem))
        yield
        await self.page.unroute(pattern)

    async def refresh(self):
        """Look now, for what the server takes a few seconds to notice."""
        await self.page.evaluate("import('/static/js/live.js').then(live => live.refresh())")

    async def clipboard(self):
        return await self.page.evaluate("navigator.clipboard.readText()")


async def middle_of(locator):
    """Where a person aims the pointer, once the thing can be clicked."""
    await locator.click(trial=True)
    box = await locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def lose_reply(route):
    """The server gets the call, and the browser never hears."""
    await route.fetch()
    await route.abort()
