import io
import uuid

import pytest

from tests.files.agents import CHART, PNG, blobs_of, everywhere, file_ids, on_both_databases, picture, traces_of
from tests.services.privacy.looking import rows
from tests.system import answer, said
from turnkeep import AlreadyExists, Busy, Corrupt, File, FileStream, Forbidden, Invalid, NotFound, TooLarge
from turnkeep.core.limits import FILE_BYTES, MIB
from turnkeep.core.parts import files_in
from turnkeep.store import tables


async def uploads_of(system, tenant):
    [row] = await rows(system, "tenants", name=tenant.name)
    return await rows(system, "uploads", tenant_id=row.id)


@everywhere
async def test_a_file_reaches_the_model_later_turns_and_readers(system, kim):
    file = picture(2 * MIB + 5)
    done = await (await kim.start("support", "What is this?", files=[file])).result()
    text, part = done.message_parts
    assert (done.answer, system.script.seen) == ("1 seen", [file.data])
    assert (text.text, part.name, part.media_type, part.size) == (
        "What is this?",
        "shelf.png",
        "image/png",
        2 * MIB + 5,
    )
    assert part.opaque is None
    chat = kim.chat(done.chat_id)
    assert await chat.file(part.id) == file
    assert [len(piece) async for piece in await chat.open_file(part.id)] == [MIB // 2] * 4 + [5]
    assert await answer(chat.send("And now?")) == "1 seen"


async def test_paths_open_files_and_streams_are_files(system, kim, tmp_path):
    async def chunks():
        yield b"one, "
        yield b"two"

    (path := tmp_path / "notes.md").write_bytes(b"# Notes")
    with path.open("rb") as opened:
        given = [path, opened, io.BytesIO(PNG), FileStream(chunks(), "Text/CSV; charset=utf-8", "C:\\fakepath\\a.csv")]
        done = await (await kim.start("support", "Read", files=given)).result()
    assert [(part.name, part.media_type) for part in done.message_parts[1:]] == [
        ("notes.md", "text/markdown"),
        ("notes.md", "text/markdown"),
        (None, "image/png"),
        ("a.csv", "text/csv"),
    ]
    assert system.script.seen == [b"# Notes", b"# Notes", PNG, b"one, two"]


async def test_a_model_gets_text_as_utf_8_and_a_reader_as_it_was_sent(system, kim):
    files = [File("Grüße".encode(encoding), "text/csv") for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")]
    done = await (await kim.start("support", "Read", files=files)).result()
    assert system.script.seen == ["Grüße".encode()] * 4
    assert [await kim.chat(done.chat_id).file(each) for each in file_ids(done)] == files


async def test_a_message_may_be_only_files(system, kim):
    done = await (await kim.start("support", files=[picture()])).result()
    assert (done.message, [part.type for part in done.message_parts]) == ("", ["file"])
    assert system.script.text == "[Attached: shelf.png]"
    chat = kim.chat(done.chat_id)
    assert "shelf.png" in (await chat.read()).title
    assert f"*File: shelf.png (image/png, 40 bytes), ID {file_ids(done)[0]}*" in await chat.export()
    with pytest.raises(Invalid, match="empty"):
        await chat.send(files=[])


@on_both_databases
async def test_an_upload_serves_one_message_of_its_uploader(system, kim, lee):
    file = picture()
    uploaded = await kim.upload(file)
    with pytest.raises(NotFound, match="neither an upload of yours"):
        await lee.start("support", "Mine?", files=[uploaded.id])
    done = await (await kim.by_signal.start("support", "Look", files=[uploaded.id.upper()])).result()
    assert (file_ids(done), system.script.seen) == ([uploaded.id], [file.data])
    with pytest.raises(NotFound, match="upload it again"):
        await kim.start("support", "Again", files=[uploaded])
    again = await (await kim.chat(done.chat_id).send("Once more", files=[uploaded])).result()
    assert file_ids(again) == [uploaded.id]


async def test_an_upload_outlasts_a_refusal(kim):
    uploaded = await kim.upload(picture())
    with pytest.raises(NotFound, match="no agent"):
        await kim.start("suport", "Look", files=[uploaded])
    assert await answer(kim.start("support", "Look", files=[uploaded])) == "1 seen"


@on_both_databases
async def test_a_turn_id_repeats_only_with_the_same_files(system, acme, kim):
    file = picture()
    first = await (await kim.start("support", "Look", files=[file], turn_id="one")).result()
    chat = kim.chat(first.chat_id)
    await answer(chat.send("More", files=[file], turn_id="two"))
    assert (await kim.start("support", "Look", files=[file], turn_id="one")).chat_id == chat.id
    assert (await kim.start("support", "Look", files=file_ids(first), turn_id="one")).chat_id == chat.id
    await chat.send("More", files=[file], turn_id="two")
    for other in ([picture()], [], [File(file.data, name="other.png")]):
        with pytest.raises(AlreadyExists):
            await kim.start("support", "Look", files=other, turn_id="one")
        with pytest.raises(AlreadyExists):
            await chat.send("More", files=other, turn_id="two")
    assert ((await chat.facts()).turn_count, await uploads_of(system, acme)) == (2, [])


async def test_a_new_version_keeps_the_files_unless_an_edit_gives_others(system, kim):
    file, other = picture(), picture()
    first = await (await kim.start("support", files=[file])).result()
    chat = kim.chat(first.chat_id)
    for version, seen in (
        (lambda: chat.regenerate(first.id), [file]),
        (lambda: chat.edit(first.id, "Look"), [file]),
        (lambda: chat.edit(first.id, ""), [file]),
        (lambda: chat.edit(first.id, files=[other, first.message_parts[0]]), [other, file]),
        (lambda: chat.edit(first.id, "Never mind", files=[]), []),
    ):
        await answer(version())
        assert system.script.seen == [each.data for each in seen]


async def test_a_retry_keeps_the_files(system, kim):
    file = picture()
    failed = await (await kim.start("support", "flaky", files=[file])).result()
    done = await (await kim.chat(failed.chat_id).retry()).result()
    assert (failed.state, done.answer, system.script.seen) == ("failed", "1 seen", [file.data])
    assert done.message_parts == failed.message_parts


@on_both_databases
async def test_a_queued_turn_keeps_its_files_when_it_is_overtaken(system, acme, kim):
    chat, file = kim.chat((await kim.start("support", "hold for ever")).chat_id), picture()
    with pytest.raises(Busy):
        await chat.send("Now", files=[picture()])
    assert await uploads_of(system, acme) == []
    queued = await chat.send(files=[file], if_busy="queue")
    urgent = await chat.send("First", files=[picture()], if_busy="interrupt")
    done = await queued.result()
    assert ((await urgent.result()).answer, done.answer, system.script.seen[1]) == ("1 seen", "2 seen", file.data)
    await system.chats.sweep()
    assert await chat.file(file_ids(done)[0]) == file


@everywhere
async def test_a_tools_file_is_kept_and_carried(system, kim):
    done = await (await kim.start("support", "draw")).result()
    [made] = files_in(done.parts)
    chat = kim.chat(done.chat_id)
    assert (await chat.file(made.id)).data == CHART
    assert (await answer(chat.send("And?")), system.script.seen) == ("1 seen", [CHART])


async def test_a_program_is_refused_files(kim):
    assert {entry.name: entry.takes_files for entry in await kim.agents()} == {"support": True, "program": False}
    with pytest.raises(Invalid, match="program takes no files"):
        await kim.start("program", "Look", files=[picture()])


async def test_what_is_no_file_is_refused_and_leaves_nothing(system, acme, kim, tmp_path):
    with (huge := tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(FILE_BYTES + 1)
    for files, refusal, cause in (
        ([picture()] * 21, TooLarge, "at most 20 files"),
        ([picture(), huge], TooLarge, "at most 50 MiB"),
        ([File(bytes(FILE_BYTES + 1))], TooLarge, "at most 50 MiB"),
        ([tmp_path / "absent"], Invalid, "cannot be read"),
        ([tmp_path], Invalid, "cannot be read"),
        (["shelf.png"], Invalid, "as a Path"),
        (picture(), Invalid, "must be a list"),
        ([b"bytes"], Invalid, "not bytes"),
        ([File("text")], Invalid, "not str"),
        ([io.StringIO("text")], Invalid, "'rb'"),
        ([File(b"")], Invalid, "empty"),
        ([File(b"x", "a picture")], Invalid, "media type"),
        ([str(uuid.uuid4())], NotFound, "upload it again"),
    ):
        with pytest.raises(refusal, match=cause):
            await kim.start("support", "Look", files=files)
    assert await uploads_of(system, acme) == []


async def test_a_download_ends_when_access_does(acme, kim, lee):
    done = await (await kim.start("support", "Look", files=[picture(MIB + 1)])).result()
    await kim.chat(done.chat_id).share(person="lee")
    pieces = aiter(await lee.chat(done.chat_id).open_file(file_ids(done)[0]))
    await anext(pieces)
    await kim.chat(done.chat_id).unshare(person="lee")
    with pytest.raises(Forbidden):
        await anext(pieces)


async def test_a_file_is_read_only_through_its_own_chat(kim, lee):
    done = await (await kim.start("support", "Look", files=[picture()])).result()
    own = await said(lee)
    with pytest.raises(NotFound, match="no such file"):
        await own.file(file_ids(done)[0])
    with pytest.raises(NotFound):
        await own.send("Look", files=file_ids(done))


async def test_a_damaged_file_is_an_error_for_readers_and_left_out_of_history(system, kim):
    done = await (await kim.start("support", "Look", files=[picture()])).result()
    chat, [blob_id] = kim.chat(done.chat_id), await blobs_of(system, done.chat_id)
    await system.chats.backend.store.write(lambda tx: tx.update(tables.pieces, {"sealed": b"x" * 90}, blob_id=blob_id))
    with pytest.raises(Corrupt, match="integrity check"):
        await chat.file(file_ids(done)[0])
    assert await answer(chat.send("And?")) == "0 seen"
    assert (await (await chat.send("This", files=file_ids(done))).result()).error_code == "corrupt"
    assert await traces_of(system, {blob_id})
