"""What Temporal shows to someone who has no codec."""

import asyncio
import json

import pytest
from pydantic_ai import Agent
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import Client

from tests.fake_provider import FakeProvider, Reply
from tests.system import answer, eventually, running, said
from turnkeep.core import wire
from turnkeep.worker import App


@pytest.fixture(scope="module")
async def system(on_cluster):
    async with running(on_cluster()) as system:
        yield system


@pytest.fixture(scope="module")
async def keyless(plain_temporal):
    client = await Client.connect(plain_temporal.address)
    return lambda chat_id: client.get_workflow_handle(wire.chat_workflow(chat_id))


async def shows(handle, text):
    async def details():
        found = await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
        return text in found.current_details and found.current_details

    return await eventually(details)


async def test_the_history_and_details_name_each_turn_its_wait_and_its_failure(acme, kim, keyless):
    chat = await said(kim, "refund secret")
    await chat.send("fail secret", agent="sales", if_busy="queue")
    details = await shows(keyless(chat.id), "1 queued")
    assert "**Waiting** for an approval, since 20" in details and "`support`" in details

    olga = acme.as_person("olga")
    await olga.approve((await olga.requests()).rows[0].id)
    assert "**Idle**" in await shows(keyless(chat.id), "Last failure: turn 2, `agent_error`")
    events = (await keyless(chat.id).fetch_history()).events

    def summaries(kind):
        return [json.loads(event.user_metadata.summary.data) for event in events if event.HasField(kind)]

    assert summaries("activity_task_scheduled_event_attributes") == [
        "Turn 1, support",
        "Turn 1, support, after wait 1",
        "Turn 2, sales",
    ]
    assert summaries("timer_started_event_attributes") == ["Until a new run begins, so that this one can be deleted"]
    failures = [event.activity_task_failed_event_attributes.failure.message for event in events]
    assert list(filter(None, failures)) == ["Turn 2 failed: agent_error"]
    raw = b"".join(event.SerializeToString() for event in events)
    assert not [word for word in (b"secret", b'"kim"', b'"olga"') if word in raw]


async def test_a_heartbeat_names_the_request_the_retry_and_the_tool(on_cluster, keyless):
    replied, returned = asyncio.Event(), asyncio.Event()

    async def calls(request):
        await replied.wait()
        return Reply(calls=[("find_order", {"note": "secret"})])

    async def find_order(note: str) -> str:
        await returned.wait()
        return "Found"

    async def beats(step):
        pending = (await keyless(turn.chat_id).describe()).raw_description.pending_activities
        return [json.loads(each.data) for one in pending for each in one.heartbeat_details.payloads] == [step]

    async with FakeProvider(Reply(status=503), calls, "Here") as provider:
        app = App([Agent(provider.pydantic_model(), name="shop", tools=[find_order])])
        async with running(on_cluster(), app) as system:
            turn = await (await system.tenant()).as_person("kim").start("shop", "Hi")
            await eventually(lambda: beats("Turn 1: model request 1, retry 1"))
            replied.set()
            await eventually(lambda: beats("Turn 1: tool find_order"))
            returned.set()
            assert (await turn.result()).answer == "Here"


async def test_an_ordinary_turn_adds_at_most_14_events_and_5_kb(kim, keyless):
    chat, turns = await said(kim), 5

    async def size():
        await shows(keyless(chat.id), "Idle")
        events = (await keyless(chat.id).fetch_history()).events
        return len(events), sum(event.ByteSize() for event in events)

    for _ in range(turns):
        events_before, bytes_before = await size()
        await answer(chat.send("Where is my order? " * 10))
        events, size_in_bytes = await size()
        assert events - events_before <= 14
        assert size_in_bytes - bytes_before <= 5000


async def test_jobs_come_after_chats_and_each_tenant_has_a_fairness_key(system, kim, keyless):
    async def priority(chat):
        events = (await keyless(chat.id).fetch_history()).events
        return events[0].workflow_execution_started_event_attributes.priority

    chat, job = await priority(await said(kim)), await priority(await said(kim, trigger="routine"))
    other = await priority(await said((await system.tenant()).as_person("kim")))
    assert job.priority_key > (chat.priority_key or 3)
    assert chat.fairness_key == job.fairness_key != other.fairness_key
