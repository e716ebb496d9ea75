"""Records format 1 afresh: `python -m tests.formats.record`. Once a format is released, its files never change."""

import asyncio
import json
import shutil
import socket
import sqlite3
import tempfile
from contextlib import closing
from datetime import timedelta
from unittest import mock

from temporalio.api.common.v1 import Payload

from tests.fake_provider import FakeProvider
from tests.formats import recorded
from tests.formats.recorded import FOLDER, ROOT_KEY, SDKS
from tests.system import answer, eventually, running, said
from turnkeep import Chats, Settings
from turnkeep.codecs import payloads
from turnkeep.core import wire
from turnkeep.local.temporal import temporal_server
from turnkeep.store import tables
from turnkeep.store.schema import migrate
from turnkeep.workflows.chat_list import RUN_SIGNALS

TEXT = "Grüße, 世界 👋\nand a NUL: \0."


async def everyday_chat(system, acme):
    kim = acme.as_person("kim")
    chat = await said(kim, TEXT, SDKS[0], data_subject="customer-7", turn_id="first")
    await answer(kim.by_signal.chat(chat.id).send("pin: I like tea"))
    await answer(chat.send("fail"))
    await (await acme.as_person("lee").by_signal.chat(chat.id).rename("Refused")).outcome()
    await system.workflow(chat.id).signal("turn")  # with no command at all
    with mock.patch.object(payloads, "INLINE_BYTES", 600):  # a reference, with no need for 64 KiB
        await answer(chat.send("long " * 140))
    turn = await chat.send("refund")
    await turn.settled()
    [request] = (await acme.as_person("olga").requests(chat=chat.id)).rows
    await acme.as_person("olga").approve(request.id)
    await turn.result()
    await chat.rename("Tea")
    await chat.share(person="lee")
    await acme.as_person("ada").chat(chat.id).read(reason="Ticket 12")
    await acme.hold(subject="customer-7")
    return chat


async def continued_chat(system):
    """A short retention period makes its run continue as new."""
    tenant = await system.tenant(retention=timedelta(seconds=5))
    await tenant.hold(tenant=True)
    chat = await said(tenant.as_person("kim"), "Hello", SDKS[0])

    async def has_continued():
        return len(await system.runs(wire.chat_workflow(chat.id))) > 1

    await eventually(has_continued)
    await answer(chat.send("Again"))
    return chat


async def live(system):
    """Returns what tests need to know of the database, and the workflows by the names of their files."""
    acme = await system.tenant()
    kim, temporal = acme.as_person("kim"), system.temporal
    chat, continued = await everyday_chat(system, acme), await continued_chat(system)
    waiting = {kind: (await said(kim, "refund", kind)).id for kind in SDKS}
    summarized = await said(kim, "one " * 150, "brief")
    for message in ("two " * 150, "three"):
        await answer(summarized.send(message))
    for number in range(RUN_SIGNALS + 1):
        await chat.mark("unpin" if number % 2 else "pin")
        await kim.list()
    erased = await said(kim, "Forget me", SDKS[0], data_subject="customer-8")
    receipt = await acme.erasure((await acme.erase(subject="customer-8")).id, wait=True)
    erasure, sweep = wire.ERASURE_PREFIX + receipt.id, wire.SWEEP_PREFIX + "recorded"
    await temporal.get_workflow_handle(erasure).result()
    await temporal.execute_workflow(wire.SWEEP, id=sweep, task_queue=system.settings.task_queue)
    owner = tables.chats.select().with_only_columns(tables.chats.c.owner_id).where(tables.chats.c.id == chat.id)
    workflows = {
        "conversation": wire.chat_workflow(chat.id),
        "conversation-continued": wire.chat_workflow(continued.id),
        "conversation-waiting": wire.chat_workflow(waiting[SDKS[1]]),
        "chat-list": wire.list_workflow(await system.chats.backend.store.read(lambda tx: tx.scalar(owner))),
        "erasure": erasure,
        "sweep": sweep,
    }
    facts = {"tenant": acme.name, "chat": chat.id, "waiting": waiting, "erased": erased.id}
    return facts | {"listed": [row.id for row in (await kim.list()).rows]}, workflows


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
    settings = Settings(database_url=f"sqlite:///{path}", root_key=ROOT_KEY, temporal=address)
    migrate(settings.database_url)
    async with running(settings, recorded.app(provider.url, [])) as system:
        facts, workflows = await live(system)
        runs = {name: await system.runs(workflow_id) for name, workflow_id in workflows.items()}
        sealed = await vectors(system.chats.backend.store, [run for each in runs.values() for run in each])
    async with Chats.connect(settings) as chats:  # with no worker, this stays in the inbox
        await chats.tenant(facts["tenant"]).as_person("kim").by_signal.chat(facts["chat"]).rename("Sent before the end")

    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "histories").mkdir(parents=True)
    write("facts.json", facts)
    write("vectors.json", sealed)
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
    asyncio.run(main())
