"""One system on each database with a clock that tests move on. Each test has its own tenant."""

from contextlib import asynccontextmanager

import pytest

from tests.scripted import Script
from tests.system import Clock, running
from turnkeep import History
from turnkeep.worker import App


@asynccontextmanager
async def with_clock(settings_on, database):
    script = Script()
    app = App([script.agent("support")])
    app.add(script.agent("brief"), history=History(compact="summarize", threshold_bytes=1024))
    async with running(settings_on(database, clock=Clock()), app, script) as system:
        yield system


@pytest.fixture(scope="session")
async def clocked_sqlite(settings_on):
    async with with_clock(settings_on, "sqlite") as system:
        yield system


@pytest.fixture(scope="session")
async def clocked_postgres(settings_on):
    async with with_clock(settings_on, "postgres") as system:
        yield system


@pytest.fixture
def system(request, database):
    return request.getfixturevalue(f"clocked_{database}")


@pytest.fixture
def clock(system):
    return system.settings.clock
