"""The console, as a person finds their way around it."""


class Console:
    def __init__(self, page):
        self.page = page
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

    async def refresh(self):
        """Poll now, rather than in a few seconds."""
        await self.page.evaluate("import('/static/js/polling.js').then(polling => polling.refresh())")

    async def clipboard(self):
        return await self.page.evaluate("navigator.clipboard.readText()")
