"""The system's own Firefox, over WebDriver. Playwright drives only a Firefox of its own making."""

import shutil
from contextlib import asynccontextmanager, suppress

import httpx2

from tests.servers import program
from tests.system import eventually
from turnkeep.local.processes import LOOPBACK, child_process, free_port

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
ENTER = "\ue007"


class Firefox:
    """Elements are named by XPath, and waited for."""

    def __init__(self, driver):
        self._driver, self._session = driver, "/session"

    async def _post(self, path, **body):
        reply = await self._driver.post(self._session + path, json=body)
        assert reply.is_success, reply.text
        return reply.json()["value"]

    async def start(self):
        offline = {"network.dns.disabled": True}  # or it calls its makers for settings
        options = {"binary": FIREFOX, "args": ["-headless"], "prefs": offline}
        wanted = {"moz:firefoxOptions": options, "timeouts": {"implicit": 60_000}}
        self._session += "/" + (await self._post("", capabilities={"alwaysMatch": wanted}))["sessionId"]

    async def quit(self):
        await self._driver.delete(self._session)

    async def open(self, url):
        await self._post("/url", url=url)

    async def find(self, xpath):
        [element] = (await self._post("/element", using="xpath", value=xpath)).values()
        return element

    async def click(self, xpath):
        await self._post(f"/element/{await self.find(xpath)}/click")

    async def type(self, xpath, text):
        await self._post(f"/element/{await self.find(xpath)}/value", text=text)

    async def evaluate(self, expression):
        return await self._post("/execute/sync", script=f"return {expression}", args=[])


@asynccontextmanager
async def firefox():
    port = free_port()
    command = [program("geckodriver"), "--host", LOOPBACK, "--port", str(port), "--websocket-port", "0"]
    async with httpx2.AsyncClient(base_url=f"http://{LOOPBACK}:{port}", timeout=120, trust_env=False) as driver:

        async def is_ready():
            with suppress(httpx2.ConnectError):
                return await driver.get("/status")

        with child_process(command):
            await eventually(is_ready)
            browser = Firefox(driver)
            await browser.start()
            try:
                yield browser
            except AssertionError:
                print("The page said:", await browser.evaluate("document.body.innerText"))
                raise
            finally:
                await browser.quit()
