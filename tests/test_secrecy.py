import logging
from dataclasses import replace

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from tests.scripted import Script
from tests.system import answer, eventually, running, said
from turnkeep import Chats, Misconfigured
from turnkeep.codecs.root import generate_root_key
from turnkeep.store.tables import keys
from turnkeep.worker import App

MARKER = "zebra-marker"


async def test_no_content_is_plain_in_temporal_the_database_or_a_log(new_settings, caplog, capfd):
    def explode() -> str:
        raise ValueError(f"{MARKER} from a tool")

    script = Script()
    script.title = f"{MARKER} title"
    app = App([script.agent("support"), Agent(TestModel(), name="clumsy", tools=[explode])])
    caplog.set_level(logging.DEBUG)
    async with running(new_settings(), app, script) as system:
        acme = await system.tenant(titles="model")
        kim, olga = acme.as_person("kim"), acme.as_person("olga")
        chat = await said(kim, f"pin: {MARKER}", data_subject=f"{MARKER} subject")
        for message in (f"tool {MARKER}", f"fail {MARKER}", MARKER * 10_000):
            await (await kim.by_signal.chat(chat.id).send(message)).result()
        await chat.rename(f"{MARKER} renamed")
        waiting = await chat.send(f"refund {MARKER}")
        await waiting.settled()
        await olga.deny((await olga.requests()).rows[0].id, f"{MARKER} note")
        assert MARKER in (await waiting.result()).answer
        await olga.chat(chat.id).read(reason=f"{MARKER} reason")
        await answer(chat.fork(MARKER))
        assert MARKER in (await (await olga.start("clumsy", "Go")).result()).error_detail
        await kim.list()

        async def histories():
            raw = await system.raw_histories()
            return raw if b"ChatList" in raw and raw.count(b"turnkeep-chat-") and chat.id.encode() in raw else None

        assert MARKER.encode() not in await eventually(histories)
        assert chat.id.encode() in (database := await system.raw_database()) and MARKER.encode() not in database
    assert "failed: ValueError" in caplog.text
    assert MARKER not in caplog.text + "".join(capfd.readouterr())


async def test_content_is_under_the_subjects_key_else_the_tenants_else_the_root(system):
    async def parent_of(own_key, **options):
        chat = await said((await system.tenant(own_key=own_key)).as_person("kim"), **options)

        def kind(tx):
            return tx.scalar(
                keys.select().with_only_columns(keys.c.kind).filter_by(id=tx.key_record(chat.id).parent_id)
            )

        return await system.chats.backend.store.read(kind)

    assert await parent_of(True, data_subject="c-7") == await parent_of(False, data_subject="c-7") == "subject"
    assert await parent_of(True) == "tenant"
    assert await parent_of(False) is None


async def test_a_wrong_root_key_is_a_clear_error_at_start_and_writes_nothing(new_settings):
    settings = new_settings()
    async with running(settings) as system:
        acme = await system.tenant()
        chat = await said(acme.as_person("kim"))
    async with Chats.connect(settings) as chats:
        before = await replace(system, chats=chats).raw_database()
        wrong = replace(settings, root_key=generate_root_key())
        for starting in (Chats.connect(wrong), running(wrong)):
            with pytest.raises(Misconfigured, match="root key is not the one"):
                await starting.__aenter__()
        assert await replace(system, chats=chats).raw_database() == before
        assert (await chats.tenant(acme.name).as_person("kim").chat(chat.id).read()).turns[0].answer == "Echo: Hello"
