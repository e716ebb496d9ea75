import asyncio
import uuid
from dataclasses import replace
from datetime import timedelta

import httpx2
import pytest
from google.protobuf import json_format
from sqlalchemy.util import await_
from temporalio.api.common.v1 import Payloads, WorkflowType
from temporalio.api.enums.v1 import EventType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import SignalWithStartWorkflowExecutionRequest

from tests.services.privacy.looking import last_request, messages, not_found, rows, status, stored, summarized
from tests.system import answer, eventually, running, said, unique
from turnkeep import Chats, Forbidden, Invalid, NotFound
from turnkeep.client import sender
from turnkeep.codecs.envelope import key_id_of
from turnkeep.codecs.keyring import KeyDestroyed, Keyring
from turnkeep.codecs.payloads import is_sealed
from turnkeep.core import wire
from turnkeep.http.app import create_app
from turnkeep.services.privacy import erasure, purging, subjects


def sealed_in(message):
    """Every sealed payload anywhere in a protobuf message."""
    if message.DESCRIPTOR.name == "Payload":
        return [message] if is_sealed(message) else []
    found = []
    for field, value in message.ListFields():
        if field.message_type:
            many = [value] if hasattr(value, "DESCRIPTOR") else value.values() if hasattr(value, "values") else value
            found += [payload for each in many if hasattr(each, "DESCRIPTOR") for payload in sealed_in(each)]
    return found


async def copy_of_history(system, chat_id):
    workflow_id = wire.chat_workflow(chat_id)
    runs = await system.runs(workflow_id)
    return [(workflow_id, payload) for run in runs for event in run.events for payload in sealed_in(event)]


async def opened_with_root_key(system, copies):
    """What someone gets who has these payloads, the root key and the database as it is now."""

    def try_all(tx):
        keyring, opened = Keyring(system.settings.root()), []
        for workflow_id, payload in copies:
            try:
                opened.append(keyring.key(key_id_of(payload.data), tx.key_record).open(payload.data, workflow_id))
            except KeyDestroyed:
                continue
        return b"".join(opened)

    return await system.chats.backend.store.read(try_all)


async def over_http(system, token, chat_ids, copies):
    """All that the API and the codec server answer about these chats."""
    transport, headers = httpx2.ASGITransport(create_app(system.chats)), {"Authorization": f"Bearer {token.secret}"}
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers) as http:
        paths = ["", *(f"/{chat_id}{part}" for chat_id in chat_ids for part in ("", "/log", "/export"))]
        read = "".join([(await http.get(f"/v1/chats{path}")).text for path in paths])
        sealed = json_format.MessageToDict(Payloads(payloads=[payload for _, payload in copies]))
        decoded = json_format.Parse((await http.post("/decode", json=sealed)).raise_for_status().text, Payloads())
    return read, b"".join(payload.data for payload in decoded.payloads).decode()


async def redeliver(system, workflow_id, payload):
    await system.temporal.workflow_service.signal_with_start_workflow_execution(
        SignalWithStartWorkflowExecutionRequest(
            namespace=system.temporal.namespace,
            workflow_id=workflow_id,
            workflow_type=WorkflowType(name=wire.CONVERSATION),
            task_queue=TaskQueue(name=system.settings.task_queue),
            request_id=str(uuid.uuid4()),
            signal_name="turn",
            signal_input=Payloads(payloads=[payload]),
        ),
        retry=True,
    )


async def test_after_an_erasure_in_mid_stream_nothing_of_the_subject_opens(system, acme, kim, lee):
    gate, olga, about = unique("Quill"), acme.as_person("olga"), {"data_subject": "customer-7"}
    bystander = await said(kim, "Wren", data_subject="customer-8")
    old, waiting = await summarized(kim, "Quill", **about), await said(lee, "refund Quill", **about)
    await old.share(person="lee")
    await olga.chat(old.id).read(reason="Quill complained")
    fork = await lee.chat(old.id).fork("Quill again")
    await fork.result()
    turn = await kim.by_signal.start("support", f"hold {gate}", turn_id="streaming", **about)
    stream = turn.stream()
    assert (await anext(stream)).text == "Thinking"
    queued = await kim.chat(turn.chat_id).send("Quill, queued", if_busy="queue")
    erased = [old.id, waiting.id, fork.chat_id, turn.chat_id]
    copies = [copy for chat_id in erased for copy in await copy_of_history(system, chat_id)]
    assert gate.encode() in await opened_with_root_key(system, copies)
    [start] = [copy for copy in copies if gate.encode() in await opened_with_root_key(system, [copy])]
    token = await acme.create_token(person="kim")
    assert all("Quill" in answers for answers in await over_http(system, token, erased, copies))

    receipt = await acme.as_person("ada").admin.erase(subject=" customer-7 ")
    system.script.open(gate)

    assert (receipt.scope, receipt.counts["turns"], receipt.runs_gone_at) == ("subject", 12, None)
    await not_found(anext(stream), turn.result(), queued.result(), kim.turn("streaming"))
    await not_found(anext(acme.export_subject("customer-7", reason="Asked")), acme.erase(subject="customer-7"))
    for chat in (session.chat(chat_id) for chat_id in erased for session in (kim, lee, olga)):
        await not_found(chat.facts(), chat.read(reason="Why"), chat.log(reason="Why"), chat.export(reason="Why"))
        await not_found(chat.send("Hi"), chat.fork("Hi"), chat.pins())
    assert ([row.id for row in (await kim.list()).rows], (await lee.list()).rows) == ([bystander.id], [])
    assert (await olga.requests()).rows == []
    assert "Quill" not in repr(await acme.audit(limit=200))
    assert not any("Quill" in answers for answers in await over_http(system, token, erased, copies))
    assert await opened_with_root_key(system, copies) == b""

    assert (await acme.erasure(receipt.id, wait=True)).runs_gone_at >= receipt.erased_at
    assert [await status(system, wire.chat_workflow(chat_id)) for chat_id in erased] == [None] * 4
    await system.temporal.get_workflow_handle(wire.ERASURE_PREFIX + receipt.id).result()

    await redeliver(system, *start)
    handle = system.workflow(turn.chat_id)
    await handle.result()
    events = [event.event_type for event in (await handle.fetch_history()).events]
    assert EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED not in events
    await not_found(kim.start("support", f"hold {gate}", turn_id="streaming", **about))
    assert [await stored(system, chat_id) for chat_id in erased] == [set()] * 4
    assert len(system.script.requests_with(gate)) == 1
    assert len(await rows(system, "subjects", tenant_id=(await rows(system, "chats", id=old.id))[0].tenant_id)) == 1

    assert await answer(bystander.send("say Still here")) == "Still here"
    assert await messages(await said(kim, "Afresh", **about)) == ["Afresh"]


async def test_erasing_a_chat_takes_its_turns_pins_and_summaries_out_of_forks(system, acme, kim):
    source = await summarized(kim, "Quill")
    fork = kim.chat((await (await source.fork("say Mine")).result()).chat_id)
    await answer(fork.send("pin: Wren"))
    grandchild = kim.chat((await (await fork.fork("say Deeper")).result()).chat_id)
    assert "summaries" in await stored(system, grandchild.id)

    logged = len((await source.log()).rows)
    receipt = await acme.erase(chat=source.id.upper())
    assert receipt.counts == {"turns": 4, "log_entries": logged, "copies_in_forks": 8}
    assert await stored(system, source.id) == set()
    assert await messages(grandchild) == ["say Mine", "pin: Wren", "say Deeper"]
    for chat in (fork, grandchild):
        assert [pin.text for pin in await chat.pins()] == ["Wren"]
        await answer(chat.send("Next"))
        assert "Quill" not in last_request(system)


async def test_a_forks_running_turn_starts_over_without_the_erased_turns(system, acme, kim):
    source, gate = await said(kim, "Quill"), unique("gate")
    fork = kim.chat((await (await source.fork("Wren")).result()).chat_id)
    turn = await fork.send(f"hold {gate}")
    await system.script.reached(gate)
    await acme.erase(chat=source.id)
    system.script.open(gate)
    assert (await turn.result()).answer == "Thinking and done"
    assert ["Quill" in repr(request) for request in system.script.requests_with(gate)] == [True, False]


async def test_erasing_an_owner_takes_their_chats_alone_and_tells_nobody_how_many(system, acme, kim, lee):
    own = [await said(kim), await said(kim, data_subject="customer-7")]
    theirs = await said(lee, data_subject="customer-7")
    await theirs.share(person="kim")

    some, none = await acme.erase(owner="kim"), await acme.erase(owner="olga")
    assert [await stored(system, chat.id) for chat in own] == [set(), set()]
    assert [row.id for row in (await kim.list()).rows] == [theirs.id]
    assert (some.erased, some.counts) == (none.erased, none.counts) == (some.erased, {})
    assert [record.details for record in (await acme.audit(event="erasure")).rows] == [
        {"id": none.id, "scope": "owner", "owner": "olga"},
        {"id": some.id, "scope": "owner", "owner": "kim"},
    ]
    first = await acme.erasures(limit=1)
    assert [each.id for each in first.rows + (await acme.erasures(cursor=first.cursor)).rows] == [none.id, some.id]


async def test_a_removed_owner_is_erased_apart_from_a_later_namesake(system, acme, kim, lee):
    of_first_kim, of_lee = await said(kim), await said(lee)
    await acme.remove_person("kim")
    await acme.remove_person("lee")
    await acme.put_person("kim", content=True)
    await acme.erase(owner="kim")
    of_second_kim = await said(kim)
    assert await stored(system, of_first_kim.id)

    await acme.erase(owner="kim", former=True)
    await acme.erase(owner="lee")
    assert await stored(system, of_first_kim.id) == await stored(system, of_lee.id) == set()
    assert await messages(of_second_kim) == ["Hello"]


async def test_an_erasure_that_names_nothing_here_or_is_not_an_admins_is_refused(clocked_sqlite):
    acme, other = await clocked_sqlite.tenant(), await clocked_sqlite.tenant()
    chat = await said(acme.as_person("kim"), data_subject="customer-7")
    await not_found(other.erase(chat=chat.id), other.erase(subject="customer-7"), acme.erasure("nothing"))
    await not_found(acme.erase(subject="Customer-7"), acme.erase(owner="Kim"), acme.erase(owner="kim", former=True))
    for unclear in ({}, {"subject": " "}, {"chat": chat.id, "owner": "kim"}, {"chat": chat.id, "former": True}):
        with pytest.raises(Invalid):
            await acme.erase(**unclear)
    for target in ({"chat": chat.id}, {"subject": "customer-7"}, {"subject": "unknown"}, {"owner": "kim"}):
        with pytest.raises(Forbidden):
            await acme.as_person("olga").admin.erase(**target)
    assert await messages(chat) == ["Hello"]


async def test_the_log_that_outlived_its_chat_is_erased_too(system, clock, acme, kim):
    await acme.configure(retention=timedelta(days=1), log_retention=timedelta(days=90))
    chat = await said(kim, "tool 1")
    clock.advance(timedelta(days=2))
    await system.chats.sweep()
    await acme.erase(owner="kim")
    assert await stored(system, chat.id) == set()


async def test_with_no_worker_up_rows_go_at_once_and_a_waiting_start_never_runs(settings_on, monkeypatch):
    monkeypatch.setattr(purging, "_BATCH_ROWS", 2)
    async with running(settings_on("sqlite")) as system:
        name = (await system.tenant()).name
        chat = await said(system.chats.tenant(name).as_person("kim"), "tool Quill")
    async with Chats.connect(system.settings) as chats:
        acme = chats.tenant(name)
        waiting = await acme.as_person("kim").by_signal.start("support", "Quill " * 20_000, turn_id="waiting")
        receipt = await acme.erase(owner="kim")
        assert [await stored(replace(system, chats=chats), each) for each in (chat.id, waiting.chat_id)] == [set()] * 2
    async with running(system.settings) as system:
        acme = system.chats.tenant(name)
        await acme.erasure(receipt.id, wait=True)
        await not_found(acme.as_person("kim").start("support", "Quill " * 20_000, turn_id="waiting"))
        assert system.script.requests == []


async def test_the_sweep_finishes_an_erasure_whose_caller_died(system, acme, kim):
    chat = await said(kim)
    receipt, _ = await system.chats.backend.store.write(erasure.erase_chat, acme.actor, chat.id)
    await not_found(chat.read())
    assert "turns" in await stored(system, chat.id)
    await system.chats.sweep()
    assert await stored(system, chat.id) == set()
    await eventually(lambda: status(system, wire.ERASURE_PREFIX + receipt.id))


async def test_a_fork_that_an_erasure_overtakes_is_not_found(clocked_postgres, monkeypatch):
    acme, loop = await clocked_postgres.tenant(), asyncio.get_running_loop()
    chat, name_of = await said(acme.as_person("kim"), data_subject="customer-7"), subjects.name_of

    def after_the_erasure(tx, chat_row):
        monkeypatch.undo()
        await_(loop.create_task(acme.erase(subject="customer-7")))  # the fork has seen the chat alive
        return name_of(tx, chat_row)

    monkeypatch.setattr(subjects, "name_of", after_the_erasure)
    await not_found(chat.fork("Wren"))


async def test_a_reader_who_dawdles_does_not_start_an_erased_chat_again(sqlite_system, monkeypatch):
    monkeypatch.setattr(sender, "_REVIVE_SECONDS", 0)
    acme, gate = await sqlite_system.tenant(), unique("gate")
    turn = await acme.as_person("kim").start("support", f"hold {gate}")
    await anext(events := turn.stream())
    await acme.erase(chat=turn.chat_id)
    workflow_id = wire.chat_workflow(turn.chat_id)

    async def is_gone():
        return await status(sqlite_system, workflow_id) is None

    await eventually(is_gone)
    await not_found(anext(events))
    assert await is_gone()


@pytest.mark.slow
async def test_an_erasure_misses_no_start_fork_or_rotation_that_races_with_it(clocked_postgres):
    system = clocked_postgres
    acme = await system.tenant()
    kim = acme.as_person("kim")

    async def unless_erased(work):
        try:
            return await work
        except NotFound:
            return None

    for number in (0, 3, 6):
        subject = f"customer-{number}"
        about, plain = await said(kim, "Quill", data_subject=subject), await said(kim, "Quill")
        fork = kim.chat((await (await plain.fork("Wren")).result()).chat_id)
        racing = [
            *(chat.fork("Wren") for chat in (about, plain, fork)),
            kim.start("support", "Wren", data_subject=subject),
            acme.rotate_key(subject=subject),
            acme.rotate_key(),
        ]
        racing[number:number] = [acme.erase(subject=subject), acme.erase(chat=plain.id)]
        await asyncio.gather(*map(unless_erased, racing))
        assert await rows(system, "turns", origin=plain.id) == await rows(system, "turns", origin=about.id) == []
    for row in (await kim.list(limit=50)).rows:
        assert set(await messages(kim.chat(row.id))) == {"Wren"}
    [tenant] = await rows(system, "tenants", name=acme.name)
    alive = [key for key in await rows(system, "keys", tenant_id=tenant.id) if key.wrapped]
    assert {key.parent_id for key in alive} <= {None, *(key.id for key in alive)}
    known = await rows(system, "subjects", tenant_id=tenant.id)
    assert {key.id for key in alive if key.kind == "subject"} == {subject.key_id for subject in known}
