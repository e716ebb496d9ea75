import pytest

from tests.services.access.client_driver import COMMANDS, client_driver
from tests.services.access.table import EXPECTED, build_worlds, observed, table_app
from tests.system import running


@pytest.fixture(scope="module")
async def by_update(settings_on):
    async with running(settings_on("postgres"), table_app()) as system:
        yield await build_worlds(system), client_driver(system.chats)


@pytest.fixture(scope="module")
async def by_signal(settings_on):
    async with running(settings_on("sqlite"), table_app()) as system:
        yield await build_worlds(system), client_driver(system.chats, signals=True)


@pytest.mark.parametrize("operation", EXPECTED)
async def test_each_caller_gets_what_the_rules_allow(by_update, operation):
    worlds, drive = by_update
    assert await observed(worlds, operation, drive) == EXPECTED[operation]


@pytest.mark.slow
@pytest.mark.parametrize("operation", COMMANDS)
async def test_a_signal_gets_no_further_than_an_update(by_signal, operation):
    worlds, drive = by_signal
    assert await observed(worlds, operation, drive) == EXPECTED[operation]
