import pytest

from tests.ops.codec_client import codec_server


@pytest.fixture
async def codec(system):
    async with codec_server(system) as server:
        yield server


@pytest.fixture
async def sqlite_codec(sqlite_system):
    async with codec_server(sqlite_system) as server:
        yield server
