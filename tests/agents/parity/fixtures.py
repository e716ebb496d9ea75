"""A test asks for `kind` through `@kinds(...)`, and its provider is `kind.provider`."""

import pytest

from tests.agents.parity.desk import desks
from tests.agents.parity.kinds import Kind
from tests.fake_provider import FakeProvider


def kinds(*names):
    return pytest.mark.parametrize("kind", names, indirect=True)


@pytest.fixture
async def kind(request):
    async with FakeProvider() as provider:
        yield Kind.named(request.param, provider)


@pytest.fixture(scope="session")
async def open_desk(settings_on):
    async with desks(settings_on("sqlite")) as open_desk:
        yield open_desk


@pytest.fixture
async def desk(open_desk):
    async with open_desk() as desk:
        yield desk
