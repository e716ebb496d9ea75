import json
from datetime import timedelta

import pytest

from tests.scripted import Script
from tests.system import Clock, eventually, running, said
from turnkeep import Misconfigured
from turnkeep.worker import App


async def test_an_approval_that_nobody_decides_is_denied_and_the_model_is_told(acme, kim):
    done = await (await kim.start("hasty", "refund it")).result()
    assert done.state == "done" and "Nobody decided" in done.answer and "refunded" not in done.answer
    [record] = (await acme.audit(event="request.expired")).rows
    assert (record.chat_id, record.details["name"], record.via) == (done.chat_id, "refund", "wait_limit")


async def test_a_question_that_nobody_answers_fails_its_turn_and_the_queue_goes_on(kim):
    asking = await kim.start("hasty", "ask them")
    following = await kim.chat(asking.chat_id).send("Hello", if_busy="queue")
    assert ((await asking.result()).error_code, (await following.result()).state) == ("wait_limit", "done")
    assert (await kim.requests()).rows == []


def timers(history):
    started = (event for event in history.events if event.HasField("timer_started_event_attributes"))
    return {
        json.loads(event.user_metadata.summary.data): event.timer_started_event_attributes.start_to_fire_timeout.seconds
        for event in started
    }


async def test_each_new_run_sets_the_timer_again_and_a_decision_cancels_it(system, acme, kim):
    await acme.configure(retention=timedelta(seconds=1))  # so that the run soon continues as new
    await acme.hold(tenant=True)
    chat, olga = await said(kim, "refund it", "patient"), acme.as_person("olga")

    async def limit_in_second_run():
        runs = await system.runs(system.workflow(chat.id).id)
        return len(runs) > 1 and timers(runs[1]).get("Until the wait limit, unless someone decides")

    assert timedelta(days=3, minutes=-1) < timedelta(seconds=await eventually(limit_in_second_run)) < timedelta(days=3)
    await olga.approve((await olga.requests()).rows[0].id)
    assert "refunded" in (await chat.turn((await chat.facts()).latest_turn).result()).answer
    events = [event for run in await system.runs(system.workflow(chat.id).id) for event in run.events]
    assert any(event.HasField("timer_canceled_event_attributes") for event in events)


async def test_the_sweep_ends_the_wait_of_a_terminated_workflow(settings_on):
    clock, app = Clock(), App()
    app.add(Script().agent("support"), wait_limit=timedelta(days=3))
    async with running(settings_on("sqlite", clock=clock), app) as system:
        chat = await said((await system.tenant()).as_person("kim"), "ask them")
        await system.workflow(chat.id).terminate()
        await system.chats.sweep()
        assert (await chat.facts()).state == "waiting"
        clock.advance(timedelta(days=3))
        await system.chats.sweep()
        assert (await chat.facts()).state == "failed"


@pytest.mark.parametrize("limit", [3, "3d", timedelta(0)])
def test_a_limit_that_is_no_period_is_refused(limit):
    with pytest.raises(Misconfigured, match="wait_limit"):
        App().add(Script().agent("support"), wait_limit=limit)
