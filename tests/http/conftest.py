"""One system, served on a real port, for every test of the API and the console."""

import os
import shutil
from unittest.mock import patch

import httpx2
import pytest
from playwright.async_api import async_playwright, expect

from tests.http.console.agents import illustrator
from tests.http.identity_provider import identity_provider
from tests.scripted import Script
from tests.services.access.table import table_app
from tests.system import Clock, running
from tests.troubles import troubles_in
from turnkeep import ask, run_workflow
from turnkeep.http.app import create_app
from turnkeep.http.server import serving

expect.set_options(timeout=30_000)


async def curious(message):
    return await ask(message)


async def shipper(message):
    return await run_workflow("Ship", task_queue="nobody")


@pytest.fixture(scope="package")
async def troubled_system(settings_on):
    script = Script()
    app = table_app(script)
    app.add(curious)
    app.add(shipper)
    app.add(script.agent("trusting"), decided_by="sender", allow=["guest"])
    app.add(illustrator(script))
    async with troubles_in(app) as troubles, running(settings_on("sqlite", clock=Clock()), app, script) as system:
        yield system, troubles


@pytest.fixture(scope="package")
def system(troubled_system):
    return troubled_system[0]


@pytest.fixture
def troubles(troubled_system):
    return troubled_system[1]


@pytest.fixture(scope="package")
async def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        yield browser
        await browser.close()


@pytest.fixture(scope="package")
async def provider():
    async with identity_provider() as provider:
        yield provider


@pytest.fixture(scope="package")
async def url(system, provider):
    with patch.dict(os.environ, provider.settings):
        app = create_app(system.chats)
    async with serving(app) as url:
        yield url


@pytest.fixture(scope="package")
async def http(url):
    limits = httpx2.Limits(keepalive_expiry=2)  # a reuse must not meet the server's own close, at 5 s
    async with httpx2.AsyncClient(base_url=f"{url}/v1", timeout=60, limits=limits, trust_env=False) as client:
        yield client
