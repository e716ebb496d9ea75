import pytest
from sqlalchemy import select
from temporalio.client import Client

from tests.formats.recorded import ROOT_KEY, TASK_QUEUE, connected
from tests.system import unique
from turnkeep import Settings
from turnkeep.core import wire
from turnkeep.store import tables
from turnkeep.store.schema import migrate
from turnkeep.transport.runs import Runs


@pytest.fixture
def empty_database(request, database, tmp_path):
    """Makes one, and gives its URL."""
    if database == "sqlite":
        return lambda: f"sqlite:///{tmp_path}/{unique('turnkeep')}.db"
    return request.getfixturevalue("postgres").create_database


@pytest.fixture
async def settings(stored, empty_database, temporal):
    """For a migrated copy of the format `stored`. From format 2 on, a chat keeps its task queue."""
    migrate(url := stored.restore(empty_database()))
    address, queue = {"TEMPORAL_ADDRESS": temporal.address}, TASK_QUEUE if stored.number > 1 else unique("queue")
    yield Settings(database_url=url, root_key=ROOT_KEY, task_queue=queue, temporal=address)
    # The next copy of the database has the same IDs.
    runs = Runs(await Client.connect(temporal.address), 30)
    with connected(url) as connection:
        for kind, key_id in connection.execute(select(tables.keys.c.kind, tables.keys.c.id)).all():
            await runs.end(wire.chat_workflow(key_id) if kind == "chat" else wire.list_workflow(key_id), "Done.")
