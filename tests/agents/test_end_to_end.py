"""Both SDKs' real model classes, through the client, Temporal and the database."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.agents import shop
from tests.fake_provider import FakeProvider
from tests.system import System, answer, eventually, running
from turnkeep import Chats
from turnkeep.core.stream import text_of

both_sdks = pytest.mark.parametrize("agent", shop.SDKS)


async def people(system):
    acme = await system.tenant()
    return acme.as_person("kim"), acme.as_person("olga")


@pytest.fixture(scope="module")
async def shopping(settings_on, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    async with (
        FakeProvider(shop.script) as provider,
        running(settings_on("sqlite"), shop.shop(provider.url, folder)) as system,
    ):
        kim, olga = await people(system)
        yield SimpleNamespace(provider=provider, folder=folder, kim=kim, olga=olga)


async def request_of(operator, turn):
    async def listed():
        return (await operator.requests(chat=turn.chat_id)).rows

    [request] = await eventually(listed)
    return request


async def is_at_rest(workflow):
    described = (await workflow.describe()).raw_description
    return not described.pending_activities and not described.HasField("pending_workflow_task")


async def streamed(turn, events):
    async for event in turn.stream():
        events.append(event)


async def until(holds):
    async def check():
        return holds()

    await eventually(check)


@pytest.mark.slow
async def test_waits_of_every_kind_outlast_their_worker(new_settings, provider, tmp_path):
    provider.replies, settings = [shop.script], new_settings()
    messages = {"": "call charge refund ask payment refund", "-frugal": "call charge"}

    async def decide(olga, agent, turn):
        request = await request_of(olga, turn)
        if agent.endswith("frugal"):
            assert request.kind == "budget"
            await olga.grant(request.id)
            expected, tools = "charged", ["charge"]
        else:
            assert (request.kind, request.name, request.arguments) == ("approval", "refund", "{}")
            await olga.approve(request.id)
            request = await request_of(olga, turn)
            assert (request.question, request.choices) == ("Which?", ("red", "blue"))
            await olga.answer(request.id, "blue")
            assert (await turn.settled()).state == "waiting"
            await olga.chat(turn.chat_id).send_event("paid", "12 EUR")
            await olga.deny((await request_of(olga, turn)).id, "Once is enough.")
            expected = "charged | refunded | blue | 12 EUR | The request was denied. Once is enough."
            tools = ["charge", "refund"]
        done, events = await turn.result(), []
        await streamed(turn, events)
        assert done.answer.endswith(f".\n\n{expected}")
        assert done.answer == text_of(events)
        assert shop.ran(tmp_path, turn.id) == tools
        return done.usage.requests

    async with running(settings, shop.shop(provider.url, tmp_path)) as system:
        acme = await system.tenant()
        started = {
            sdk + suffix: await acme.as_person("kim").start(sdk + suffix, message)
            for sdk in shop.SDKS
            for suffix, message in messages.items()
        }
        assert [(await turn.settled()).state for turn in started.values()] == ["waiting"] * 4
        for turn in started.values():
            await eventually(partial(is_at_rest, system.workflow(turn.chat_id)))
    async with running(settings, shop.shop(provider.url, tmp_path)) as system:
        kim, olga = (system.chats.tenant(acme.name).as_person(name) for name in ("kim", "olga"))
        deciding = [decide(olga, agent, await kim.turn(turn.id)) for agent, turn in started.items()]
        assert await asyncio.gather(*deciding) == [6, 2, 6, 2]
    assert len(provider.requests) == 16


@both_sdks
async def test_an_mcp_call_is_logged_and_not_repeated_after_a_wait(shopping, agent):
    turn = await shopping.kim.start(f"{agent}-mcp", "call stock refund")
    await shopping.olga.approve((await request_of(shopping.olga, turn)).id)
    assert (await turn.result()).answer.endswith("7 pens left | refunded")
    assert (shopping.folder / f"{agent}-mcp").read_text() == "pens\n"
    assert [entry.name for entry in (await shopping.kim.chat(turn.chat_id).log()).rows] == ["stock", "refund"]


async def test_a_turn_goes_on_after_a_handoff_and_a_wait(shopping):
    turn = await shopping.kim.start("triage", "call transfer_to_billing refund")
    await shopping.olga.approve((await request_of(shopping.olga, turn)).id)
    done = await turn.result()
    assert done.answer.endswith("| refunded")
    assert done.usage.requests == 3


@both_sdks
async def test_a_stop_during_a_tool_starts_no_other_and_the_chat_goes_on(shopping, agent):
    turn = await shopping.kim.start(agent, "call ship charge")
    await until(lambda: shop.ran(shopping.folder, turn.id))
    await turn.stop()
    done = await turn.result()
    assert (done.state, done.answer) == ("cancelled", "Now ship.")
    assert await answer(shopping.kim.chat(turn.chat_id).send("Hi")) == "Hello"
    assert shop.ran(shopping.folder, turn.id) == ["ship"]


@both_sdks
async def test_a_tool_returns_three_megabytes(shopping, agent):
    turn = await shopping.kim.start(agent, "call dump")
    assert (await turn.result()).state == "done"
    assert len(shopping.provider.requests[-1].said("tool")[0]) == 3_000_000
    assert await answer(shopping.kim.chat(turn.chat_id).send("Hi")) == "Hello"
    assert shop.ran(shopping.folder, turn.id) == ["dump"]


@pytest.mark.parametrize("agent", [*shop.SDKS, "remote"])
async def test_a_stop_closes_the_providers_connection(shopping, agent):
    shopping.provider.hung_up.clear()
    turn = await shopping.kim.start(agent, "hang")
    async for event in turn.stream():
        if event.type == "text":
            await turn.stop()
    await asyncio.wait_for(shopping.provider.hung_up.wait(), 10)
    assert (await turn.result()).answer == "Hel"


@pytest.mark.slow
async def test_another_worker_finishes_what_a_killed_one_began(settings_on, provider, tmp_path):
    """All cases at once, on both databases, since each must wait for Temporal to miss the worker."""
    provider.replies, systems = [shop.script], [settings_on("sqlite"), settings_on("postgres")]
    fields = ("database_url", "root_key", "task_queue", "temporal")
    given = [json.dumps({field: getattr(settings, field) for field in fields}) for settings in systems]
    worker = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        shop.__name__,
        provider.url,
        tmp_path,
        *given,
        cwd=Path(__file__).parents[2],
        stdout=asyncio.subprocess.PIPE,
    )
    async with AsyncExitStack() as stack:
        with_tools, speaking, readers = [], [], await stack.enter_async_context(asyncio.TaskGroup())
        try:
            assert await worker.stdout.readline() == b"ready\n"
            for settings in systems:
                kim, _ = await people(System(settings, await stack.enter_async_context(Chats.connect(settings)), None))
                with_tools += [await kim.start(agent, "call charge ship") for agent in shop.SDKS]
                speaking += [await kim.start(agent, "hang") for agent in (*shop.SDKS, "remote")]
            events = {turn: [] for turn in with_tools + speaking}
            reading = [readers.create_task(streamed(turn, seen)) for turn, seen in events.items()]
            await until(lambda: all(shop.ran(tmp_path, turn.id) == ["charge", "ship"] for turn in with_tools))
            await until(lambda: all(text_of(events[turn]) == "Hel" for turn in speaking))
        finally:
            worker.kill()
            await worker.wait()

        provider.replies = [lambda request: "Hello" if request.said("user") == ["hang"] else shop.script(request)]
        for settings in systems:
            await stack.enter_async_context(shop.shop(provider.url, tmp_path).running(settings))
        await asyncio.wait_for(asyncio.gather(*reading), 90)
        for turn, seen in events.items():
            expected = "Hello" if turn in speaking else "Now charge.\n\nNow ship.\n\ncharged | shipped"
            assert text_of(seen) == (await turn.result()).answer == expected
    assert [shop.ran(tmp_path, turn.id) for turn in with_tools] == [["charge", "ship", "ship"]] * 4
    assert len(provider.requests) == 3 * len(with_tools) + 2 * len(speaking)
