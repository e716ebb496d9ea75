import asyncio
import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from tests.services.privacy.looking import messages, rows
from tests.system import System, answer, environment, eventually, running, said
from turnkeep import Chats, Forbidden, Invalid, Misconfigured
from turnkeep.codecs.root import generate_root_key
from turnkeep.local.processes import child_process
from turnkeep.services.privacy import rotation


async def alive(system, tenant, kind):
    [row] = await rows(system, "tenants", name=tenant.name)
    return {key.id for key in await rows(system, "keys", tenant_id=row.id, kind=kind) if key.wrapped}


@pytest.mark.parametrize("subject", [None, "customer-7"])
async def test_a_rotation_replaces_the_key_and_every_chat_still_opens(system, acme, kim, subject, monkeypatch):
    monkeypatch.setattr(rotation, "BATCH_KEYS", 2)
    kind = "subject" if subject else "tenant"
    chats = [await said(kim, data_subject=subject) for _ in range(3)]
    await acme.as_person("olga").chat(chats[0].id).read(reason="Dispute")
    before = await alive(system, acme, kind)

    await acme.as_person("ada").admin.rotate_key(subject=subject)
    assert len(after := await alive(system, acme, kind)) == 1
    assert after != before
    assert [await messages(chat) for chat in chats] == [["Hello"]] * 3
    assert len((await kim.list()).rows) == 3
    assert (await chats[0].reads()).rows[0].reason == "Dispute"
    [record] = (await acme.audit(event="key.rotated")).rows
    assert (record.actor, record.details["scope"]) == ("ada", kind)


async def test_a_rotation_that_was_cut_off_is_finished_by_the_sweep_or_by_an_erasure(system, acme, kim):
    chats = [await said(kim, data_subject=subject) for subject in (None, "customer-7", "customer-8")]
    for subject in (None, None, "customer-7", "customer-8"):
        await system.chats.backend.store.write(rotation.begin, acme.actor, subject)
    await acme.erase(subject="customer-8")
    assert (len(await alive(system, acme, "tenant")), len(await alive(system, acme, "subject"))) == (3, 2)
    assert [await messages(chat) for chat in chats[:2]] == [["Hello"]] * 2

    assert (await system.chats.sweep()).rotations == 2
    assert (len(await alive(system, acme, "tenant")), len(await alive(system, acme, "subject"))) == (1, 1)
    assert [await messages(chat) for chat in chats[:2]] == [["Hello"]] * 2


async def test_only_an_admin_rotates_and_only_a_key_that_is_there(clocked_sqlite):
    acme = await clocked_sqlite.tenant(own_key=False)
    with pytest.raises(Forbidden):
        await acme.as_person("olga").admin.rotate_key()
    with pytest.raises(Invalid, match="root key"):
        await acme.rotate_key()


async def test_the_new_root_key_alone_is_refused_until_its_rotation_is_complete(new_settings, monkeypatch):
    old, new = new_settings(), generate_root_key()
    async with running(old) as system:
        name = (await system.tenant(own_key=False)).name
        chat = await said(system.chats.tenant(name).as_person("kim"))

    async def read_with(root_key):
        async with Chats.connect(replace(old, root_key=root_key)) as chats:
            return await messages(chats.tenant(name).as_person("kim").chat(chat.id))

    def store_once(tx, batch):
        if stored:
            raise ConnectionResetError
        stored.append(store(tx, batch))

    stored, store = [], rotation._store
    monkeypatch.setattr(rotation, "BATCH_KEYS", 2)
    async with Chats.connect(replace(old, root_key=f"{new},{old.root_key}")) as chats:
        with monkeypatch.context() as crashing, pytest.raises(ConnectionResetError):
            crashing.setattr(rotation, "_store", store_once)
            await chats.rotate_root_key()
        with pytest.raises(Misconfigured, match="root key"):
            await read_with(new)
        await chats.rotate_root_key()
        assert (await chats.tenant(name).audit(event="key.rotated")).rows[0].details == {"scope": "root"}
    assert await read_with(new) == ["Hello"]
    with pytest.raises(Misconfigured, match="root key"):
        await read_with(old.root_key)


@pytest.mark.slow
async def test_three_workers_fail_no_turn_while_root_tenant_and_subject_keys_rotate(settings_on):
    old, new = settings_on("postgres"), generate_root_key()
    both, subjects = replace(old, root_key=f"{new},{old.root_key}"), (None, "customer-7", "customer-8")
    async with Chats.connect(old) as chats:
        acme = chats.tenant("acme")
        await acme.configure()
        await acme.put_person("kim", content=True)
        firsts = [await acme.as_person("kim").by_signal.start("support", "Hi", data_subject=s) for s in subjects]
    chat_ids, answers, done = [turn.chat_id for turn in firsts], [], asyncio.Event()

    async def talk(chat, subject):
        await (await kim.turn(first_of[chat.id])).result()
        while not done.is_set():
            for turn in (await chat.send("More"), await kim.start("support", "New", data_subject=subject)):
                result = await turn.result()
                assert (result.state, result.error) == ("done", None)
                answers.append(result.answer)
            chat_ids.append(turn.chat_id)

    async def rotate():
        async def all_serve():
            return len(set(answers)) == 3

        await eventually(all_serve, 90)
        enough = len(answers) + 30
        while len(answers) < enough:
            await asyncio.gather(chats.rotate_root_key(), *(acme.rotate_key(subject=each) for each in subjects))
        done.set()

    command = [sys.executable, Path(__file__).with_name("worker_process.py")]
    with ExitStack() as workers:
        started = [workers.enter_context(child_process(command, env=os.environ | environment(both))) for _ in range(3)]
        async with Chats.connect(replace(both, timeout=90)) as chats:
            acme = chats.tenant("acme")
            kim, first_of = acme.as_person("kim"), {turn.chat_id: turn.id for turn in firsts}
            for turn in firsts:
                await kim.chat(turn.chat_id).outcome(turn.sent.id)
            async with asyncio.TaskGroup() as group:
                for chat_id, subject in zip(first_of, subjects, strict=True):
                    group.create_task(talk(kim.chat(chat_id), subject))
                group.create_task(rotate())
            assert await answer(kim.chat(chat_ids[0]).send("Last"))
        for worker in started:
            worker.terminate()

    async with Chats.connect(replace(old, root_key=new)) as chats:
        system, acme = System(old, chats, None), chats.tenant("acme")
        pages = [await acme.as_person("kim").chat(chat_id).read(limit=1) for chat_id in chat_ids]
        assert all(page.turns[0].answer.startswith("From ") for page in pages)
        assert (len(await alive(system, acme, "tenant")), len(await alive(system, acme, "subject"))) == (1, 2)
