"""What a caller gets while a part is down, and that the chat is whole afterwards."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import pytest

from tests.scripted import prompts_in
from tests.system import Clock, answer, eventually, running, said
from turnkeep import Chats, Unavailable

BOUND = 20
"""Far above the callers' timeout of half a second, and below the default: a call that takes this long hangs."""


def impatient(settings, **changes):
    """It stays patient with a database that this process has open already, since it shares those connections."""
    return Chats.connect(replace(settings, timeout=0.5, **changes))


async def once_available(step):
    """For an impatient caller's set-up, which a busy machine can make it give up on. It must be safe to repeat."""

    async def attempt():
        with suppress(Unavailable):
            return await step()

    return await eventually(attempt)


async def is_unavailable(call, cause):
    async with asyncio.timeout(BOUND):
        with pytest.raises(Unavailable, match=cause):
            await call


async def messages(chat):
    return [turn.message for turn in (await chat.read()).turns]


@pytest.fixture(scope="module")
async def system(cluster):
    """One worker for all of these tests: it has to outlive each outage."""
    async with running(cluster.settings) as system:
        yield system


async def test_with_temporal_down_a_send_fails_clearly_and_a_read_works(cluster, system, acme, kim):
    chat = await said(kim, "One")
    async with Chats.connect(system.settings) as chats:  # it has yet to connect, and is turned away at once
        caller = chats.tenant(acme.name).as_person("kim")
        await cluster.kill_temporal()
        try:
            await is_unavailable(caller.chat(chat.id).send("Two", turn_id="two"), "Temporal")
            await is_unavailable(caller.by_signal.chat(chat.id).send("Two", turn_id="two"), "Temporal")
            await is_unavailable(caller.list(), "Temporal")
            assert await messages(chat) == ["One"]
        finally:
            await cluster.start_temporal()
    assert await answer(chat.send("Two", turn_id="two")) == "Echo: Two"
    assert await messages(chat) == ["One", "Two"]
    assert prompts_in(system.script.requests[-1]) == ["One", "Two"]
    assert [row.id for row in (await kim.list()).rows] == [chat.id]


async def test_with_the_database_down_a_call_fails_clearly_and_a_running_turn_lasts(cluster, system, kim):
    turn = await kim.start("support", "hold outage")
    chat = kim.chat(turn.chat_id)
    await system.script.reached("outage")
    await cluster.crash_postgres()
    try:
        system.script.open("outage")
        await is_unavailable(chat.send("Two", turn_id="two"), "database")
        await is_unavailable(chat.read(), "database")
    finally:
        await cluster.start_postgres()
    assert (await turn.result()).answer == "Thinking and done"
    assert len(system.script.requests_with("hold outage")) == 1
    assert await answer(chat.send("Two", turn_id="two")) == "Echo: Two"
    assert await messages(chat) == ["hold outage", "Two"]


async def test_with_the_database_frozen_calls_give_up_and_the_client_closes(cluster, system, acme, kim):
    chat = await said(kim, "One")
    async with AsyncExitStack() as stack:

        async def connect():
            # With a clock of its own, it shares no connections with the worker.
            chats = await stack.enter_async_context(impatient(system.settings, clock=Clock()))
            seen = chats.tenant(acme.name).as_person("kim").chat(chat.id)
            await seen.turn((await seen.facts()).latest_turn).result()  # it now listens for wake-ups, too
            return seen

        seen = await once_available(connect)
        with cluster.frozen_postgres():
            sends = (seen.send("Two", turn_id="two") for _ in range(50))  # more than there are connections
            await asyncio.gather(*(is_unavailable(send, "database") for send in sends))
            async with asyncio.timeout(BOUND):
                await stack.aclose()
    assert await answer(chat.send("Two", turn_id="two")) == "Echo: Two"
    assert await messages(chat) == ["One", "Two"]


async def test_with_no_worker_an_update_fails_clearly_and_a_signal_waits(cluster):
    async with running(settings := cluster.new_settings()) as before:
        acme = await before.tenant()
        chat_id = (await said(acme.as_person("kim"), "One")).id
    async with Chats.connect(settings), impatient(settings) as chats:
        kim = chats.tenant(acme.name).as_person("kim")
        await is_unavailable(kim.chat(chat_id).send("Two", turn_id="two"), "No worker answered")
        await once_available(lambda: kim.by_signal.chat(chat_id).send("Two", turn_id="two"))
        three = await once_available(lambda: kim.by_signal.chat(chat_id).send("Three", turn_id="three"))
        await is_unavailable(three.result(), "check that a worker runs")
    async with running(settings) as after:
        chat = after.chats.tenant(acme.name).as_person("kim").chat(chat_id)
        assert await answer(chat.send("Three", turn_id="three", if_busy="queue")) == "Echo: Three"
        assert await messages(chat) == ["One", "Two", "Three"]
        assert [prompts_in(request) for request in after.script.requests] == [["One", "Two"], ["One", "Two", "Three"]]
