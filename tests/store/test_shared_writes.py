"""Writes that share a commit or a batch must not share a fate."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.system import answer, running, said, unique
from turnkeep import Chats, History, Misconfigured, Unavailable
from turnkeep.core.stream import Event
from turnkeep.core.wire import Work
from turnkeep.services.turns import attempts, stream
from turnkeep.services.turns.attempts import Progress


async def test_a_held_sqlite_file_gives_every_waiting_caller_an_error_and_then_works_again(settings_on):
    settings = settings_on("sqlite")
    # The first to open the store gives it its timeout, and the worker's client is as patient as ever with Temporal.
    async with Chats.connect(replace(settings, timeout=3)), running(settings) as system:
        acme = await system.tenant()
        kim = acme.as_person("kim")
        with closing(sqlite3.connect(settings.database_url.removeprefix("sqlite:///"), timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            starts = [kim.start("support", "Hi", turn_id=str(n)) for n in range(5)]
            errors = await asyncio.gather(*starts, return_exceptions=True)
            assert [type(error) for error in errors] == [Unavailable] * 5
            abandoned = asyncio.create_task(acme.put_team("late"))
            await asyncio.sleep(0.1)
            abandoned.cancel()
        assert await answer(kim.start("support", "Hi", turn_id="0")) == "Echo: Hi"


async def test_a_write_after_closing_fails_rather_than_hangs(settings_on):
    async with running(settings_on("sqlite")) as system:
        chat = await said((await system.tenant()).as_person("kim"))
    with pytest.raises(Misconfigured, match="closed"):
        await chat.read()


async def test_a_superseded_attempt_writes_nothing_in_a_shared_batch(system, kim):
    store, gates = system.chats.backend.store, [unique("gate") for _ in range(2)]
    live, stopped = [await kim.start("support", f"hush {gate}") for gate in gates]
    await asyncio.gather(*map(system.script.reached, gates))
    await stopped.stop()
    next_turn = await kim.chat(stopped.chat_id).send(f"hush {unique('gate')}")

    def write_together(tx):
        """Claims both turns, and one of them twice, then undoes it all."""
        works = [(live.chat_id, Work(1)), (stopped.chat_id, Work(2)), (stopped.chat_id, Work(2))]
        claims = [attempts.claim(tx, chat_id, work, lambda _: History()) for chat_id, work in works]
        saved = attempts.save_together(tx, [(claim, Progress([Event("text", "x", offset=1)])) for claim in claims[:2]])
        raise LookupError(saved, [len(stream.events(tx, chat_id, work.turn)) for chat_id, work in works[:2]])

    with pytest.raises(LookupError) as found:
        await store.write(write_together)
    assert found.value.args == ({live.chat_id}, [1, 0])
    await asyncio.gather(live.stop(), next_turn.stop())
