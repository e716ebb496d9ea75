"""Real servers, shared by a test process.

`system` is a running worker and client, on each database in turn; `acme`, `kim` and `lee` are new for each test.
For other agents, a clock or a database of one's own: `async with running(new_settings(), app) as system`.
"""

import os
import shutil
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import settings as hypothesis_settings

from tests.servers import postgres_server
from tests.system import running, unique
from turnkeep import Settings
from turnkeep.codecs.root import generate_root_key
from turnkeep.local.temporal import temporal_server
from turnkeep.ops.collector import ease_collector
from turnkeep.store.schema import migrate
from turnkeep.testing import turnkeep  # noqa: F401

os.environ.update(PYDANTIC_AI_NO_BANNER="1", OPENAI_AGENTS_DISABLE_TRACING="1")
os.environ.update(GOGC="400")  # Temporal's server takes more memory, and less of the CPU
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

LONGEST_FILES = {"test_history.py", "test_chaos.py", "test_end_to_end.py", "test_long_chats.py"}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)  # so that no process is left working alone
    ease_collector()  # as a worker does


@pytest.fixture(scope="session")
async def temporal():
    async with temporal_server() as server:
        yield server


@pytest.fixture(scope="session")
def turnkeep_temporal(temporal):
    return temporal.address


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def settings_on(request, temporal, tmp_path_factory):
    """`settings_on("sqlite" | "postgres", **overrides)`: a new, migrated database with its own key and task queue."""

    @cache
    def sqlite_template():
        migrate(f"sqlite:///{(path := tmp_path_factory.mktemp('template') / 'turnkeep.db')}")
        return path

    @cache
    def postgres_template():
        migrate(url := request.getfixturevalue("postgres").create_database())
        return url.rpartition("/")[2]

    def make(database, **overrides):
        if database == "sqlite":
            url = f"sqlite:///{shutil.copy(sqlite_template(), tmp_path_factory.mktemp('store'))}"
        else:
            url = request.getfixturevalue("postgres").create_database(postgres_template())
        address = {"TEMPORAL_ADDRESS": temporal.address}
        made = Settings(database_url=url, root_key=generate_root_key(), task_queue=unique("queue"), temporal=address)
        return replace(made, **overrides)

    return make


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.param


@pytest.fixture
def new_settings(settings_on, database):
    return lambda **overrides: settings_on(database, **overrides)


@pytest.fixture(scope="session")
async def sqlite_system(settings_on):
    """For tests to which the database makes no difference."""
    async with running(settings_on("sqlite")) as system:
        yield system


@pytest.fixture(scope="session")
async def postgres_system(settings_on):
    async with running(settings_on("postgres")) as system:
        yield system


@pytest.fixture
def system(request, database):
    return request.getfixturevalue(f"{database}_system")


@pytest.fixture
async def acme(system):
    return await system.tenant()


@pytest.fixture
def kim(acme):
    return acme.as_person("kim")


@pytest.fixture
def lee(acme):
    return acme.as_person("lee")
