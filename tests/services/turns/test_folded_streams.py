"""An ending leaves no chunks, and its readers cannot tell."""

import asyncio

from sqlalchemy import select

from tests.system import running
from turnkeep.services.chats import reading
from turnkeep.services.chats.reading import Reader
from turnkeep.services.turns import stream
from turnkeep.store.tables import chunks
from turnkeep.worker import App

WORDS = ["Grüße, ", "世界 ", "👋 ", "and ", "so ", "on"]


async def test_each_offset_gives_what_a_follower_got_even_if_the_turn_ends_during_the_read(new_settings, monkeypatch):
    go_on = asyncio.Queue()

    async def speaker(message):
        for word in WORDS:
            yield word
            await go_on.get()
        if message == "failed":
            raise ValueError(message)

    async def end(turn, state):
        await (turn.stop() if state == "cancelled" else go_on.put(None))
        assert (await turn.result()).state == state

    async with running(new_settings(), App([speaker])) as system:
        kim, store = (await system.tenant()).as_person("kim"), system.chats.backend.store
        for state in ("done", "failed", "cancelled"):
            turn, followed = await kim.start("speaker", state), []
            async for event in turn.stream():
                followed.append(event)
                if len(followed) == len(WORDS):
                    break
                go_on.put_nowait(None)

            def after_the_end(*arguments, loop=asyncio.get_running_loop(), turn=turn, state=state):  # noqa: B008
                monkeypatch.undo()
                asyncio.run_coroutine_threadsafe(end(turn, state), loop).result()
                return stream.events(*arguments)

            monkeypatch.setattr(stream, "events", after_the_end)
            assert await store.read(in_a_thread, Reader(kim.actor, turn.chat_id), turn.id) == followed
            assert await store.read(lambda tx: tx.all(select(chunks))) == []
            for offset in range(len(WORDS) + 1):
                *events, last = [event async for event in turn.stream(offset)]
                assert (events, last.state, last.offset) == (followed[offset:], state, len(WORDS))


def in_a_thread(tx, reader, turn_id):
    return reading.events(tx, reader, turn_id, 0)[0]


async def test_a_turn_that_waited_keeps_the_events_of_all_its_attempts(acme, kim):
    turn, olga, followed = await kim.start("support", "refund 5"), acme.as_person("olga"), []
    async for event in turn.stream():
        followed.append(event)
        if event.type == "waiting":
            await olga.approve((await olga.requests()).rows[0].id)
    assert [event.result for event in followed if event.result] == ["refunded 5"]
    assert [event async for event in turn.stream()] == followed
