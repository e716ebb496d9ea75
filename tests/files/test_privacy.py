import asyncio
import base64
import logging
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.files.agents import PNG, blobs_of, everywhere, file_ids, on_both_databases, picture, traces_of
from tests.files.s3 import silent_server
from tests.services.privacy.looking import not_found, rows
from tests.system import answer, unique
from turnkeep import Chats, File, FileStream, Misconfigured, NotFound, Unavailable
from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core.limits import MIB
from turnkeep.core.parts import files_in

DAY = timedelta(days=1)


@pytest.fixture
def bucket(request, system):
    return request.getfixturevalue("s3") if system.settings.files_url else None


async def with_file(session, file=None, **options):
    done = await (await session.start("support", "Look", files=[file or picture()], **options)).result()
    return session.chat(done.chat_id), file_ids(done)[0]


@everywhere
async def test_a_file_and_its_name_are_stored_nowhere_in_the_clear_and_erasure_takes_them(
    system, acme, kim, bucket, caplog
):
    caplog.set_level(logging.DEBUG, "turnkeep")
    inside, name = unique("inside"), unique("named")
    file = File(PNG + inside.encode() * 3, name=f"{name}.png")
    chat, file_id = await with_file(kim, file, data_subject="customer-7")
    await (await kim.by_signal.chat(chat.id).send(files=[file])).result()
    await kim.upload(file)
    objects = bucket.objects() if bucket else {}
    stored = [await system.raw_database(), await system.raw_histories(), caplog.text.encode(), repr(objects).encode()]
    markers = [inside.encode(), name.encode(), base64.b64encode(file.data)[12:32]]
    assert [marker for marker in markers for place in stored if marker in place] == []

    blob_ids, [row, _] = await blobs_of(system, chat.id), await rows(system, "files", chat_id=chat.id)
    assert len(await traces_of(system, blob_ids, bucket)) == 4
    assert bool(objects) == bool(bucket)
    assert "files" in (await acme.erase(subject="customer-7")).erased
    await not_found(chat.file(file_id))
    assert await traces_of(system, blob_ids, bucket) == []
    with pytest.raises(KeyDestroyed):  # so a copy of the row that held the file's own key is of no use
        await system.chats.backend.store.key(row.chat_id)


@everywhere
async def test_a_fork_keeps_its_files_until_it_or_their_source_is_erased(system, acme, kim, bucket):
    file = picture()
    chat, file_id = await with_file(kim, file)
    blob_ids = await blobs_of(system, chat.id)
    forks = [await (await chat.fork("Aside", files=[picture()])).result() for _ in range(2)]
    assert [fork.answer for fork in forks] == ["2 seen", "2 seen"]
    first, second = (kim.chat(fork.chat_id) for fork in forks)
    await acme.erase(chat=first.id)
    assert [await chat.file(file_id), await second.file(file_id)] == [file, file]
    await acme.erase(chat=chat.id)
    await not_found(second.file(file_id))
    assert await traces_of(system, blob_ids, bucket) == []
    assert await second.file(file_ids(forks[1])[0])


@everywhere
async def test_files_go_with_their_turn_unless_a_hold_keeps_them(system, bucket):
    acme, file = await system.tenant(retention=10 * DAY), picture()
    chat, file_id = await with_file(acme.as_person("kim"), file)
    blob_ids = await blobs_of(system, chat.id)
    fork = acme.as_person("kim").chat((await (await chat.fork("Aside")).result()).chat_id)
    await acme.hold(chat=fork.id)
    system.settings.clock.advance(6 * DAY)
    await answer(chat.send("Still here"))
    system.settings.clock.advance(6 * DAY)
    await not_found(chat.file(file_id))
    assert await answer(chat.send("And?")) == "0 seen"
    await system.chats.sweep()
    assert await fork.file(file_id) == file
    await acme.release(chat=fork.id)
    await system.chats.sweep()
    assert await traces_of(system, blob_ids, bucket) == []


@on_both_databases
async def test_a_tools_file_goes_with_the_tool_log(system):
    kim = (await system.tenant(log_retention=DAY)).as_person("kim")
    done = await (await kim.start("support", "draw", files=[picture()])).result()
    chat, [made], blob_ids = kim.chat(done.chat_id), files_in(done.parts), await blobs_of(system, done.chat_id)
    system.settings.clock.advance(2 * DAY)
    await not_found(chat.file(made.id))
    assert (await system.chats.sweep()).tool_files == 1
    assert (len(blob_ids), len(await traces_of(system, blob_ids))) == (2, 2)
    assert await chat.file(file_ids(done)[0])


@everywhere
async def test_uploads_that_are_unused_or_broke_off_are_swept(system, acme, kim, bucket):
    reached = asyncio.Event()

    async def stalling():
        yield bytes(MIB // 2 + 1)
        reached.set()
        await asyncio.Future()

    unused, broken = await kim.upload(picture()), asyncio.create_task(kim.upload(FileStream(stalling())))
    await reached.wait()
    broken.cancel()  # as in a crash, nothing is tidied up
    [tenant] = await rows(system, "tenants", name=acme.name)
    blob_ids = {row.blob_id for row in await rows(system, "uploads", tenant_id=tenant.id)}
    await system.chats.sweep()
    assert len(await traces_of(system, blob_ids, bucket)) == 4
    system.settings.clock.advance(1.1 * DAY)
    assert (await system.chats.sweep()).uploads >= 2
    assert await traces_of(system, blob_ids, bucket) == []
    await not_found(kim.start("support", "Late", files=[unused]))


async def test_erasure_reaches_uploads_that_no_turn_took(system, acme, kim, lee):
    refused, unsent, others = await kim.upload(picture()), await kim.upload(picture()), await lee.upload(picture())
    await not_found(kim.start("nobody", "Look", files=[refused], data_subject="customer-7"))
    await acme.erase(subject="customer-7")
    assert [bool(await rows(system, "uploads", id=each.id)) for each in (refused, unsent)] == [False, True]
    await acme.erase(owner="kim")
    assert [bool(await rows(system, "uploads", id=each.id)) for each in (unsent, others)] == [False, True]


@pytest.mark.slow
async def test_what_an_erasure_cannot_delete_from_the_object_store_a_sweep_does(in_s3, s3):
    acme = await in_s3.tenant()
    chat, file_id = await with_file(acme.as_person("kim"))
    blob_ids = await blobs_of(in_s3, chat.id)
    with silent_server() as endpoint:
        url = s3.url.replace(s3.endpoint, endpoint)
        async with Chats.connect(replace(in_s3.settings, files_url=url, timeout=2, task_queue="idle")) as cut_off:
            with pytest.raises(Unavailable, match="object store"):
                await cut_off.tenant(acme.name).as_person("kim").chat(chat.id).file(file_id)
            await cut_off.tenant(acme.name).erase(chat=chat.id)
    await not_found(chat.file(file_id))
    assert len(await traces_of(in_s3, blob_ids, s3)) == 2
    await in_s3.chats.sweep()
    assert await traces_of(in_s3, blob_ids, s3) == []


async def test_a_wrong_object_store_is_named_and_its_secret_is_not(in_s3, s3):
    acme = await in_s3.tenant()
    chat, file_id = await with_file(acme.as_person("kim"))
    async with Chats.connect(replace(in_s3.settings, files_url=None)) as chats:
        with pytest.raises(Misconfigured, match="TURNKEEP_FILES_URL"):
            await chats.tenant(acme.name).as_person("kim").chat(chat.id).file(file_id)
    wrong = s3.url.replace("not-a-real", "wrong"), s3.url.replace("@files", "@absent"), s3.url + "&colour=red"
    for url in (*wrong, "memory:///", s3.url.replace("not-a-real", "wrong/a")):
        with pytest.raises(Misconfigured, match="TURNKEEP_FILES_URL") as refused:
            async with Chats.connect(replace(in_s3.settings, files_url=url)) as chats:
                await chats.tenant(acme.name).as_person("kim").upload(picture())
        assert "-secret" not in str(refused.value)


async def test_files_and_uploads_open_after_their_keys_are_rotated(acme, kim):
    file = picture()
    (chat, file_id), waiting = await with_file(kim, file, data_subject="customer-7"), await kim.upload(picture())
    await acme.rotate_key(subject="customer-7")
    await acme.rotate_key()
    assert await chat.file(file_id) == file
    assert await answer(chat.send("And?", files=[waiting])) == "2 seen"


async def test_a_subjects_export_has_the_bytes(acme, kim):
    file = picture(MIB + 9)
    _, file_id = await with_file(kim, file, data_subject="customer-7")
    records = [record async for record in acme.export_subject("customer-7", reason="Their request")]
    assert [(each.data.id, each.data.name) for each in records if each.kind == "file"] == [(file_id, "shelf.png")]
    assert b"".join(each.data["data"] for each in records if each.kind == "file_piece") == file.data


async def test_reading_a_file_is_an_audited_read_of_its_chat(acme, kim):
    chat, file_id = await with_file(kim)
    with pytest.raises(NotFound):
        await acme.as_person("olga").chat(chat.id).file(chat.id, reason="No such file")
    await acme.as_person("olga").chat(chat.id).file(file_id, reason="Ticket 12")
    assert [(read.reader, read.reason) for read in (await chat.reads()).rows] == [("olga", "Ticket 12")]
