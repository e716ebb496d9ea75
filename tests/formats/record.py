"""Records format 2 afresh: `python -m tests.formats.record`. Once a format is released, its files never change."""

import asyncio
import json
import shutil
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing

from temporalio.api.common.v1 import Payload
from temporalio.client import Client

from tests.fake_provider import FakeProvider
from tests.formats import recorded, scenario
from tests.formats.recorded import FORMATS, ROOT_KEY, SDKS, TASK_QUEUE
from tests.system import running
from turnkeep import Chats, Settings
from turnkeep.codecs import payloads
from turnkeep.local.temporal import temporal_server
from turnkeep.store import tables
from turnkeep.store.schema import migrate

NEWEST = FORMATS[-1]
FOLDER = NEWEST.folder


def sent_in(history):
    for event in history.events:
        yield from event.workflow_execution_signaled_event_attributes.input.payloads
        yield from event.workflow_execution_update_accepted_event_attributes.accepted_request.input.args.payloads
        yield from event.workflow_execution_started_event_attributes.input.payloads


async def vectors(store, histories):
    """One payload of each encoding from each workflow, the same spoilt, and the rows that opening them needs."""
    chosen = {(h.workflow_id, p.metadata["encoding"]): p for h in reversed(histories) for p in sent_in(h)}
    found = []
    for (workflow_id, encoding), payload in chosen.items():
        spoilt = payload.data[:-1] + bytes([payload.data[-1] ^ 1])
        for data in (payload.data, spoilt):
            codec = payloads.SealingCodec(store, workflow_id)
            [opened] = await codec.decode([Payload(metadata=payload.metadata, data=data)])
            plain = opened.data.decode() if opened.metadata["encoding"] == payloads.JSON else None
            found.append(
                {"workflow_id": workflow_id, "encoding": encoding.decode(), "data": data.hex(), "plain": plain}
            )
    keys, stored = await store.read(lambda tx: [tx.all(table.select()) for table in (tables.keys, tables.payloads)])
    return {
        "root_key": ROOT_KEY,
        "keys": {key.id: key.wrapped.hex() for key in keys if key.wrapped},
        "payloads": {row.id: row.sealed.hex() for row in stored},
        "vectors": found,
    }


def write(name, value, indent=1):
    text = json.dumps(value, indent=indent).replace(f"@{socket.gethostname()}", "@host")
    (FOLDER / name).write_text(text + "\n")


async def record(path, temporal, provider):
    address = {"TEMPORAL_ADDRESS": temporal.address}
    settings = Settings(database_url=f"sqlite:///{path}", root_key=ROOT_KEY, task_queue=TASK_QUEUE, temporal=address)
    migrate(settings.database_url)
    async with running(settings, recorded.app(provider.url, [])) as system:
        facts, workflows = await scenario.with_a_worker(system, provider, await Client.connect(temporal.address))
        runs = {name: await system.runs(workflow_id) for name, workflow_id in workflows.items()}
        sealed = await vectors(system.chats.backend.store, [run for each in runs.values() for run in each])
    async with Chats.connect(settings) as chats:
        await scenario.with_no_worker(chats, facts)

    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "histories").mkdir(parents=True)
    write("facts.json", facts, None)
    write("vectors.json", sealed | {"sent_with_context": [facts["chats"][kind] for kind in SDKS]})
    for name, histories in runs.items():
        for number, history in enumerate(histories, 1):
            write(
                f"histories/{name}-{number}.json", {"workflowId": history.workflow_id, **history.to_json_dict()}, None
            )
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("DELETE FROM wakeups")
        (FOLDER / "database.sql").write_text("\n".join(connection.iterdump()) + "\n", encoding="utf-8")


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with temporal_server() as temporal, FakeProvider(recorded.script) as provider:
            await record(f"{folder}/turnkeep.db", temporal, provider)
    print(f"Recorded in {FOLDER}")


if __name__ == "__main__":
    if NEWEST.is_released:
        sys.exit(f"Format {NEWEST.number} is released, so its files stay as they are. Add the next one to FORMATS.")
    asyncio.run(main())
