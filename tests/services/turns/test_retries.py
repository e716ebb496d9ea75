"""A retry goes on from the failed turn's finished steps and decisions."""

import json
from datetime import timedelta

import pytest
from pydantic_ai import Agent, Tool
from pydantic_ai.messages import ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from tests.scripted import prompts_in
from tests.services.privacy.looking import rows
from tests.system import Clock, answer, running, said, unique
from turnkeep import Invalid, NoContentPermission, hand_over, wait_for_event
from turnkeep.worker import App


class Shop:
    """`charge ORDER` and `refund ORDER` call that tool. The model then fails, until the order is mended."""

    def __init__(self):
        self.ran, self.mended = [], set()

    async def _stream(self, messages, info):
        tool, _, order = prompts_in(messages)[-1].partition(" ")
        returned = [part for part in messages[-1].parts if isinstance(part, ToolReturnPart)]
        if tool not in ("charge", "refund"):
            yield "Hello"
        elif not returned:
            yield {0: DeltaToolCall(tool, json.dumps({"order": order}))}
        elif order in self.mended:
            yield f"Result: {returned[0].content}"
        else:
            raise ValueError("The model broke")

    def app(self):
        async def charge(order: str) -> str:
            self.ran.append(order)
            return f"receipt for {order}"

        async def refund(order: str) -> str:
            return await charge(order)

        async def ship(message):
            """It fails after the event, so nothing but the event is left to go on from."""
            address = await wait_for_event("address")
            if message.splitlines()[-1] not in self.mended:
                raise ValueError("No lorry")
            return address

        async def router(message):
            await hand_over("other")
            if message.splitlines()[-1] not in self.mended:
                raise ValueError("Lost")
            return "One moment."

        async def other(message):
            return "The other agent"

        tools = [charge, Tool(refund, requires_approval=True)]
        app = App([Agent(FunctionModel(stream_function=self._stream), name="shop", tools=tools), ship])
        app.add(router, router=True)
        app.add(other, continue_from=["shop"])
        return app


@pytest.fixture(scope="module")
def shop():
    return Shop()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
async def system(request, settings_on, shop):
    async with running(settings_on(request.param, clock=Clock()), shop.app()) as system:
        yield system


@pytest.fixture
def order():
    return unique("order")


async def decide(acme, chat, approve):
    olga = acme.as_person("olga")
    [request] = (await olga.requests(chat=chat.id)).rows
    await (olga.approve if approve else olga.deny)(request.id)
    assert (await chat.turn(request.turn_id).result()).state == "failed"


async def test_no_retry_repeats_a_finished_tool_however_often_it_fails(shop, kim, order):
    chat = await said(kim, f"charge {order}", "shop", turn_id="first")
    second = await (await chat.retry()).result()
    assert (second.state, second.retry_of) == ("failed", "first")
    shop.mended.add(order)
    for failed in (second.id, "first", "first"):
        done = await (await chat.retry(failed)).result()
        assert (done.answer, done.retry_of) == (f"Result: receipt for {order}", "first")
    assert shop.ran.count(order) == 1
    assert done.usage.requests == 0  # the earlier turns paid for every step


async def test_an_earlier_turn_is_retried_with_its_own_agent(shop, kim, order):
    chat = await said(kim, f"charge {order}", "shop", turn_id="first")
    await answer(chat.send("Hello", agent="other"))
    shop.mended.add(order)
    done = await (await chat.retry("first")).result()
    assert (done.agent, done.state, shop.ran.count(order)) == ("shop", "done", 1)


async def test_a_job_is_retried_by_its_sender_who_needs_no_permission_for_that(acme, shop, order):
    for name in ("hook", "stranger"):
        await acme.put_service(name)
    job = await said(acme.as_service("hook"), f"charge {order}", "shop", trigger="webhook")
    with pytest.raises(NoContentPermission):
        await acme.as_service("stranger").chat(job.id).retry()
    shop.mended.add(order)
    assert (await (await job.retry()).settled()).state == "done"
    assert shop.ran.count(order) == 1


async def test_a_denial_holds_for_anyones_retry_also_in_a_fork(acme, shop, kim, lee, order):
    chat = await said(kim, f"refund {order}", "shop", turn_id="first")
    await decide(acme, chat, approve=False)
    await chat.share(person="lee")
    fork = await lee.chat(chat.id).fork("Hello")
    await fork.result()
    shop.mended.add(order)
    for place in (chat.id, fork.chat_id):
        assert (await (await lee.chat(place).retry("first")).settled()).state == "done"
    assert order not in shop.ran


@pytest.mark.parametrize(("sender", "state"), [("kim", "done"), ("lee", "waiting")])
async def test_what_was_granted_to_one_sender_serves_their_retry_alone(acme, shop, kim, order, sender, state):
    chat = await said(kim, order, "ship", turn_id="first")
    await acme.as_person("olga").chat(chat.id).send_event("address", "Elm Street")
    assert (await chat.turn("first").result()).state == "failed"
    await chat.share(person="lee")
    shop.mended.add(order)
    retry = await acme.as_person(sender).chat(chat.id).retry("first")
    assert (await retry.settled()).state == state


async def test_a_fork_retries_from_its_copy_until_the_source_is_erased(system, acme, shop, kim, order):
    chat = await said(kim, f"refund {order}", "shop", turn_id="first")
    await decide(acme, chat, approve=True)
    forked = await chat.fork("Hello")
    await forked.result()
    shop.mended.add(order)
    assert await answer(kim.chat(forked.chat_id).retry("first")) == f"Result: receipt for {order}"
    assert shop.ran.count(order) == 1
    await acme.erase(chat=chat.id)
    for table in ("journal", "requests"):
        assert await rows(system, table, chat_id=chat.id) == await rows(system, table, chat_id=forked.chat_id) == []


async def test_a_kept_journal_is_exported_and_expires_with_its_turn(system, order):
    acme = await system.tenant(retention=timedelta(days=10))
    chat = await said(acme.as_person("kim"), f"charge {order}", "shop", data_subject="c-7")
    system.settings.clock.advance(timedelta(days=6))
    await answer(chat.send("Hello"))

    async def steps():
        return str([each.data async for each in acme.export_subject("c-7", reason="Asked") if each.kind == "step"])

    assert f"receipt for {order}" in await steps()
    system.settings.clock.advance(timedelta(days=6))
    assert await steps() == "[]"
    await system.chats.sweep()
    assert await rows(system, "journal", chat_id=chat.id) == []


async def test_a_kept_journal_goes_with_the_tool_log_and_no_retry_then_repeats_its_calls(system, shop, order):
    acme = await system.tenant(log_retention=timedelta(days=1))
    kim = acme.as_person("kim")
    chat = await said(kim, f"charge {order}", "shop", data_subject="c-7", turn_id="first")
    await (await chat.retry()).result()
    await (early := await chat.fork("Hello")).result()
    toolless = await said(kim, order, "router")
    system.settings.clock.advance(timedelta(days=2))
    await (late := await chat.fork("Hello")).result()
    assert await rows(system, "journal", chat_id=late.chat_id) == []
    assert "receipt for" not in str([each async for each in acme.export_subject("c-7", reason="Asked")])

    shop.mended.add(order)
    for _ in ("before the sweep", "after it"):
        for place in (chat.id, early.chat_id, late.chat_id):
            with pytest.raises(Invalid, match="tool log"):
                await kim.chat(place).retry("first")
        await system.chats.sweep()
    for place in (chat.id, early.chat_id, toolless.id):
        assert await rows(system, "journal", chat_id=place) == []
    assert await answer(toolless.retry()) == "One moment."
    assert shop.ran.count(order) == 1


async def test_a_queued_retry_fails_if_the_calls_that_it_goes_on_from_expire(system, shop, order):
    acme = await system.tenant(log_retention=timedelta(days=1))
    chat = await said(acme.as_person("kim"), f"charge {order}", "shop", turn_id="first")
    await (waiting := await chat.send("refund another")).settled()
    retry = await chat.retry("first", if_busy="queue")
    system.settings.clock.advance(timedelta(days=2))
    await system.chats.sweep()
    assert await rows(system, "journal", chat_id=chat.id, number=2)  # a turn that waits needs its own
    await waiting.stop()
    assert ((await retry.result()).error_code, shop.ran.count(order)) == ("expired", 1)


async def test_a_router_that_fails_hands_over_to_nobody_and_its_retry_does(shop, kim, order):
    chat = await said(kim, order, "router")
    page = await chat.read()
    assert [(turn.state, turn.handed_over_to) for turn in page.turns] == [("failed", None)]
    assert (page.agent, page.state, page.queued) == ("router", "failed", 0)
    shop.mended.add(order)
    again = await (await chat.retry()).result()
    assert (await chat.turn(again.handed_over_to).result()).answer == "The other agent"
