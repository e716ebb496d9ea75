"""A turn's parts, its chat's state and its message's context, through the client, Temporal and both databases."""

import json
import logging
from dataclasses import dataclass, field
from datetime import timedelta
from types import SimpleNamespace

import msgspec
import pytest
from pydantic import BaseModel
from sqlalchemy import select

from tests.agents.sdks import Sdk
from tests.fake_provider import FakeProvider, Reply
from tests.system import Clock, answer, running, said
from turnkeep import History, Invalid, TooLarge, current_turn, hand_over
from turnkeep.codecs.payloads import SealingCodec
from turnkeep.core.stream import text_of
from turnkeep.store.tables import turns
from turnkeep.worker import App

MARKER = "okapi-marker"
TROUBLE = {}
"""For some messages: the reply that follows the tool call."""
SDKS = ("pydantic_ai", "openai_agents")
REFUSALS = []
both_sdks = pytest.mark.parametrize("agent", SDKS)


@dataclass
class Cart:
    items: list[str] = field(default_factory=list)


@dataclass
class NotedCart(Cart):
    notes: list[str] = field(default_factory=list)


class Nothing(BaseModel):
    pass


class Count(BaseModel):
    items: int


async def book() -> str:
    return "code QX-7"


async def put(into: str, what: str) -> str:
    state = current_turn().state
    getattr(state, into).append(what)
    return " ".join([*state.items, *state.notes])


async def cart(message):
    """Puts the message in the cart, and then does what it says."""
    turn, message = current_turn(), message.splitlines()[-1]
    turn.state.items.append(message)
    if message == "fail":
        raise ValueError("No.")
    return " ".join(turn.state.items)


def model(request):
    role, text = request.messages[-1][0], request.said("user")[-1]
    if role == "user" and text.startswith("Book"):
        return Reply("One moment.", calls=[("book", {})], tag=str(len(request.messages)))
    if text.startswith("Put") and role == "user":
        _, what, _, into = text.split()
        return Reply(calls=[("put", {"into": into, "what": what})], tag=str(len(request.messages)))
    if text in TROUBLE:
        return TROUBLE[text]
    if text == "Book and be refused" and request.results and REFUSALS:
        return Reply(status=REFUSALS.pop())
    return Reply("Booked.", ending="hang" if text == "Book and hang" else "finish")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
async def desk(request, settings_on):
    seen, failing, clock = [], set(), Clock()

    async def porter(message):
        seen.append(dict(current_turn().context))
        if message in failing:
            raise ValueError("No.")
        return "ok"

    async def router(message):
        await hand_over("porter", message)
        return "One moment."

    counts = Reply(calls=[("final_result_Nothing", {})])
    async with FakeProvider(model) as provider, FakeProvider(counts) as counting:
        app = App([porter])
        app.add(cart, state=Cart, history=History(max_messages=0))
        app.add(router, router=True)
        app.add(Sdk("pydantic_ai", counting.url).agent(name="counter", output_type=[Nothing, Count]))
        brief = History(compact="summarize", threshold_bytes=1024)
        app.add(Sdk(SDKS[0], provider.url).agent(book, name="brief"), history=brief)
        for kind in SDKS:
            app.add(Sdk(kind, provider.url).agent(book, name=kind))
            app.add(Sdk(kind, provider.url).agent(put, name=f"{kind} with state"), state=NotedCart)
        async with running(settings_on(request.param, clock=clock), app) as system:
            yield SimpleNamespace(system=system, provider=provider, seen=seen, failing=failing, clock=clock)


@pytest.fixture
def database():
    return None


@pytest.fixture
def system(desk):
    return desk.system


def last_request(desk):
    return json.dumps(desk.provider.requests[-1].body)


async def stored(system, column, chat_id):
    query = select(column).where(column.table.c.chat_id == chat_id, column.is_not(None))
    return await system.chats.backend.store.read(lambda tx: tx.scalars(query))


@both_sdks
async def test_tool_calls_are_streamed_read_exported_forked_and_carried(desk, kim, agent):
    turn = await kim.start(agent, "Book a table")
    done, chat = await turn.result(), kim.chat(turn.chat_id)
    assert [part.type for part in done.parts] == ["text", "tool_call", "tool_result", "text"]
    assert (done.parts[2].result, done.parts[2].call_id) == ("code QX-7", done.parts[1].call_id)
    assert all(part.opaque is None for part in done.parts)
    await answer(chat.send("Cancel that"))
    assert "QX-7" in last_request(desk)

    forked = await chat.fork("Cancel it twice")
    await forked.result()
    assert "QX-7" in last_request(desk)
    for each in (chat, kim.chat(forked.chat_id)):
        assert (await each.read()).turns[0].parts == done.parts
        assert [event.result async for event in each.turn(turn.id).stream() if event.result] == ["code QX-7"]
        assert json.loads(await each.export("json"))["turns"][0]["parts"][2]["result"] == "code QX-7"
        assert "Tools used: book" in await each.export("markdown")


@both_sdks
async def test_a_stopped_turn_carries_its_finished_calls(desk, kim, agent):
    turn = await kim.start(agent, "Book and hang")
    async for event in turn.stream():
        if event.type == "tool_result":
            break
    await turn.stop()
    await answer(kim.chat(turn.chat_id).send("Well?"))
    assert "QX-7" in last_request(desk) and "stopped before" in last_request(desk)


@both_sdks
async def test_a_retrys_stream_tells_of_the_calls_that_it_took_over(kim, agent):
    REFUSALS.append(400)
    failed = await kim.start(agent, "Book and be refused")
    assert (await failed.result()).state == "failed"
    retry = await kim.chat(failed.chat_id).retry()
    events, done = [event async for event in retry.stream()], await retry.result()
    assert [(event.call_id, event.result) for event in events if event.result] == [(done.parts[1].call_id, "code QX-7")]
    assert text_of(events) == done.answer == "One moment.\n\nBooked."


async def test_tool_calls_age_with_the_tool_log(desk, system):
    kim = (await system.tenant(log_retention=timedelta(days=1))).as_person("kim")
    turn = await kim.start("pydantic_ai", "Book a table")
    await turn.result()
    forked = await kim.chat(turn.chat_id).fork("Thanks")
    await forked.result()
    desk.clock.advance(timedelta(days=2))
    chats = [kim.chat(turn.chat_id), kim.chat(forked.chat_id)]
    for chat in chats:
        assert {part.type for part in (await chat.read()).turns[0].parts} == {"text"}
        assert not [event async for event in chat.turn(turn.id).stream() if event.result or event.arguments]
        await answer(chat.send("And now?"))
        assert "QX-7" not in last_request(desk) and "Booked." in last_request(desk)
    assert (await system.chats.sweep()).tool_parts == 2
    for chat in chats:
        assert not await stored(system, turns.c.tool_parts, chat.id) + await stored(
            system, turns.c.stream_tools, chat.id
        )


@pytest.mark.parametrize("log_retention", [None, timedelta(days=1)])
async def test_a_summary_is_given_tool_results_unless_it_would_outlast_them(desk, system, log_retention):
    kim, message = (await system.tenant(log_retention=log_retention)).as_person("kim"), "Book".ljust(600, ".")
    chat = await said(kim, message, "brief")
    await answer(chat.send(message))
    assert (await (await chat.send("Thanks")).result()).summary_covers
    [_, to_summarize] = [text for _, text in desk.provider.requests[-2].messages]
    assert message in to_summarize and ("QX-7" in to_summarize) == (log_retention is None)


async def test_a_structured_output_is_data_and_names_its_type(kim):
    done = await (await kim.start("counter", "How many?")).result()
    assert (done.answer, done.output, done.output_type) == ("{}", {}, "Nothing")


async def test_state_lasts_past_a_failed_turn_and_a_fork_starts_from_its_moment(kim):
    first = await kim.start("cart", "apple")
    await first.result()
    chat = kim.chat(first.chat_id)
    assert await answer(chat.send("fail")) is None
    assert await answer(chat.send("pear")) == "apple pear"
    assert await answer(chat.fork("plum", after=first.id)) == "apple plum"
    assert await answer(chat.send("fig")) == "apple pear fig"


@both_sdks
async def test_a_retry_never_undoes_what_later_turns_put_in_the_state(kim, agent):
    async def state_after(message):
        return (await (await chat.send(message)).result()).parts[1].result

    refused = Reply(status=400)
    TROUBLE.update({"Put jam in items": refused, "Put ripe in notes": refused})
    chat = await said(kim, "Put tea in items", f"{agent} with state")
    jam, ripe = [await (await chat.send(message)).result() for message in TROUBLE]
    assert await state_after("Put milk in items") == "tea milk"
    TROUBLE.clear()
    assert (await (await chat.retry(jam.id)).result()).error_code == "state_not_restored"

    TROUBLE["Put ripe in notes"] = Reply("Noted", ending="hang")
    retry = await chat.retry(ripe.id)
    async for event in retry.stream():
        if event.type == "text":
            await retry.stop()
    TROUBLE.clear()
    assert await state_after("Put fig in items") == "tea milk fig ripe"


async def test_a_context_reaches_the_agent_and_is_dropped_with_the_turns_end(desk, system, kim):
    chat = await said(kim, agent="porter", context={"token": MARKER})
    await answer(kim.by_signal.chat(chat.id).send("Again", context={"page": 2}))
    await answer(chat.send("And again"))
    assert desk.seen[-3:] == [{"token": MARKER}, {"page": 2}, {}]
    assert not await stored(system, turns.c.message_context, chat.id)

    history = await system.workflow(chat.id).fetch_history()
    accepted = (event.workflow_execution_update_accepted_event_attributes for event in history.events)
    signalled = (event.workflow_execution_signaled_event_attributes for event in history.events)
    payloads = [each for update in accepted for each in update.accepted_request.input.args.payloads]
    payloads += [each for signal in signalled for each in signal.input.payloads]
    codec = SealingCodec(system.chats.backend.store, system.workflow(chat.id).id)
    commands = [json.loads(payload.data) for payload in await codec.decode(payloads)]
    assert {command["text"] for command in commands} == {"Hello", "Again", "And again"}
    assert not any("context" in command for command in commands)


async def test_a_context_goes_to_a_hand_over_and_to_its_own_senders_retry_alone(desk, system, kim, lee):
    routed = await (await kim.start("router", "Hello", context={"token": "routed"})).result()
    await kim.chat(routed.chat_id).turn(routed.handed_over_to).result()
    assert desk.seen[-1] == {"token": "routed"}

    desk.failing.add("Shaky")
    turn = await kim.start("porter", "Shaky", context={"token": "kim's"})
    await turn.result()
    chat = kim.chat(turn.chat_id)
    await chat.share(person="lee")
    await answer(lee.chat(chat.id).retry())
    forked = await chat.fork("Hello")
    await forked.result()
    assert desk.seen[-2:] == [{}, {}] and not await stored(system, turns.c.message_context, forked.chat_id)
    await answer(chat.retry(turn.id, context={"token": "fresh"}))
    desk.failing.clear()
    assert await answer(chat.retry(turn.id)) == "ok"
    assert desk.seen[-2:] == [{"token": "fresh"}, {"token": "kim's"}]
    assert not await stored(system, turns.c.message_context, chat.id)


@pytest.mark.parametrize(
    ("context", "refusal"),
    [
        ("de", Invalid),
        ([1], Invalid),
        ({"at": object()}, Invalid),
        ({"n": float("nan")}, Invalid),
        ({"a": "x" * 70_000}, TooLarge),
    ],
)
async def test_a_bad_context_is_refused(kim, context, refusal):
    with pytest.raises(refusal, match="context"):
        await kim.start("porter", "Hello", context=context)


async def test_state_and_context_are_sealed_exported_rightly_and_erased(desk, system, acme, kim, caplog):
    caplog.set_level(logging.DEBUG)
    desk.failing.add("Kept")
    chats = [
        await said(kim, "apple", "cart", data_subject="c-1"),
        await said(kim, "Kept", "porter", data_subject="c-1", context={"token": f"{MARKER} context"}),
    ]
    await answer(chats[0].send(f"{MARKER} state"))
    assert await stored(system, turns.c.message_context, chats[1].id)
    histories = [
        event.SerializeToString() for chat in chats for event in (await system.workflow(chat.id).fetch_history()).events
    ]
    assert MARKER.encode() not in b"".join(histories) + await system.raw_database() + caplog.text.encode()

    records = [record async for record in acme.export_subject("c-1", reason="Asked")]
    assert [record.data["states"] for record in records if record.kind == "state"][-1] == {
        "Cart": {"items": ["apple", f"{MARKER} state"]}
    }
    assert f"{MARKER} context" not in msgspec.json.encode(records).decode() + await chats[1].export("json")

    await acme.erasure((await acme.erase(subject="c-1")).id, wait=True)
    for chat in chats:
        assert not await stored(system, turns.c.memory, chat.id) + await stored(
            system, turns.c.message_context, chat.id
        )
