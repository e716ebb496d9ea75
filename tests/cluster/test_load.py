import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from temporalio.worker import WorkerTuner

from tests.scripted import Script
from tests.system import answer, eventually, running
from turnkeep import Chats, RateLimited, Unavailable
from turnkeep.activities import capacity
from turnkeep.services.turns import attempts
from turnkeep.transport import pacing
from turnkeep.worker import App


async def delayed(turns, cause="capacity", count=None):
    """Those of the turns that say they wait, once there are so many."""

    async def found():
        waiting = [turn for turn in turns if (await turn.facts()).delayed_by == cause]
        return len(waiting) == (count or len(turns)) and waiting

    return await eventually(found)


async def test_a_flood_waits_and_says_so_while_others_are_served(on_cluster, database, monkeypatch):
    monkeypatch.setattr(capacity, "_IN_PLACE_SECONDS", 0)
    monkeypatch.setattr(attempts, "MAX_ATTEMPTS", 1)  # so that a wait which used one up would fail its turn
    script = Script()
    async with running(on_cluster(database), App([script.agent("support")], max_turns=6), script) as system:
        acme, other = await system.tenant(), await system.tenant()
        kim = acme.as_person("kim")
        flood = [await kim.start("support", "hold flood") for _ in range(8)]
        stopped, told, *_ = await delayed(flood, count=4)

        assert await answer(other.as_person("kim").start("support", "Hi")) == "Echo: Hi"
        assert await answer(acme.as_person("lee").start("support", "Hi")) == "Echo: Hi"
        assert len((await kim.list()).rows) == 8
        await stopped.stop()
        assert ((await stopped.result()).state, (await stopped.facts()).delayed_by) == ("cancelled", None)

        script.open("flood")
        assert [(await turn.result()).state for turn in flood if turn is not stopped] == ["done"] * 7
        assert len(script.requests_with("flood")) == 7
        first, *rest = [event async for event in told.stream()]
        assert (first.type, first.cause) == ("delayed", "capacity")
        assert "".join(event.text for event in rest) == "Thinking and done"


async def test_a_burst_of_starts_all_run_or_are_refused_at_once(on_cluster, monkeypatch):
    monkeypatch.setattr(pacing, "LONGEST_LINE", 20)
    async with running(on_cluster()) as system:
        kim = (await system.tenant()).as_person("kim")
        ends = await asyncio.gather(*(answer(kim.start("support", "Hi")) for _ in range(23)), return_exceptions=True)
    assert ends[:20] == ["Echo: Hi"] * 20
    assert all(isinstance(end, RateLimited) and end.retry_after > 0 for end in ends[20:])


async def test_with_no_worker_the_rest_of_a_burst_is_not_sent(on_cluster):
    async with Chats.connect(on_cluster(timeout=1)) as chats:
        await chats.tenant("acme").configure()
        service = chats.tenant("acme").as_operator()
        ends = await asyncio.gather(*(service.start("support", "Hi") for _ in range(40)), return_exceptions=True)
    assert all(isinstance(end, Unavailable) for end in ends)
    assert sum("was not sent" in str(end) for end in ends) == 24


@pytest.mark.slow
async def test_a_turn_that_blocks_the_event_loop_keeps_its_heartbeat(on_cluster):
    looks = []

    async def blocks(text):
        time.sleep(6.5)
        looks.append(look())
        return "Done"

    async with running(on_cluster(), App([blocks])) as system:
        kim = (await system.tenant()).as_person("kim")

        async def pending():
            [run] = [run async for run in system.temporal.list_workflows(ours)]
            return (await system.temporal.get_workflow_handle(run.id).describe()).raw_description.pending_activities

        def look():
            with ThreadPoolExecutor(1) as thread:  # while the loop is still blocked
                return thread.submit(asyncio.run, pending()).result()

        ours = f"TaskQueue = '{system.settings.task_queue}' AND WorkflowType = 'Conversation'"
        assert await answer(kim.start("blocks", "Go")) == "Done"
    [[activity]] = looks
    assert b"event loop is held up" in activity.heartbeat_details.payloads[0].data


async def test_a_turn_that_temporal_gave_up_on_goes_on_where_it_is(on_cluster):
    async with running(on_cluster()) as system:
        turn = await (await system.tenant()).as_person("kim").start("support", "hold on")
        await system.script.reached("on")

        async def pending():
            return (await system.workflow(turn.chat_id).describe()).raw_description.pending_activities[0]

        async def is_retried():
            found = await pending()
            return found.attempt == 2 and found.HasField("last_heartbeat_time")

        # To the worker this is the same as a heartbeat that came too late.
        which = {"workflow_id": system.workflow(turn.chat_id).id, "run_id": None}
        await system.temporal.get_async_activity_handle(**which, activity_id=(await pending()).activity_id).fail(
            TimeoutError()
        )
        await eventually(is_retried)
        system.script.open("on")
        assert (await turn.result()).answer == "Thinking and done"
        assert len(system.script.requests) == 1


async def test_a_tuner_of_ones_own_works(on_cluster):
    app = App([Script().agent("support")], worker_options={"tuner": WorkerTuner.create_fixed(activity_slots=3)})
    async with running(on_cluster(), app) as system:
        assert await answer((await system.tenant()).as_person("kim").start("support", "Hi")) == "Echo: Hi"


def test_readers_who_were_woken_put_off_no_later_revival(monkeypatch):
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: 100.0))
    line = pacing.Pacing()
    with ExitStack() as readers:
        waits = [readers.enter_context(line.until_next_revival()) for _ in range(3001)]
    assert round(waits[-1]) == 1500
    with line.until_next_revival() as seconds:
        assert seconds < 1
