"""One system for each place that files can be kept in, with a clock that tests move on."""

from contextlib import asynccontextmanager

import pytest

from tests.files.agents import Eyes, files_app
from tests.files.s3 import s3_server
from tests.system import Clock, running


@pytest.fixture(scope="package")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@asynccontextmanager
async def system_on(settings):
    eyes = Eyes()
    async with running(settings, files_app(eyes), eyes) as system:
        yield system


@pytest.fixture(scope="package")
async def in_sqlite(settings_on):
    async with system_on(settings_on("sqlite", clock=Clock())) as system:
        yield system


@pytest.fixture(scope="package")
async def in_postgres(settings_on):
    async with system_on(settings_on("postgres", clock=Clock())) as system:
        yield system


@pytest.fixture(scope="package")
async def in_s3(settings_on, s3):
    async with system_on(settings_on("sqlite", clock=Clock(), files_url=s3.url)) as system:
        yield system


@pytest.fixture
def system(request):
    """In SQLite, unless the test is marked `everywhere` or `on_both_databases`."""
    return request.getfixturevalue(f"in_{getattr(request, 'param', 'sqlite')}")
