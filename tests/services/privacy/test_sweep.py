import logging
import socket
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from tests.services.privacy.looking import messages, rows, status, stored
from tests.system import Clock, answer, eventually, running, said, unique
from turnkeep import Chats, NotFound
from turnkeep.client.sender import new_id
from turnkeep.codecs.payloads import SealingCodec
from turnkeep.core import wire
from turnkeep.core.commands import SendTurn
from turnkeep.core.listing import Change, Query, RowBatch, Shelf
from turnkeep.services.access import members
from turnkeep.workflows.chat_list import RUN_SIGNALS
from turnkeep.workflows.upkeep import Sweep

TWO_DAYS = timedelta(days=2)


async def test_workers_share_one_schedule_that_sweeps_at_the_interval_last_set(settings_on):
    settings = settings_on("sqlite", clock=Clock())
    async with running(settings) as system:
        schedule = system.temporal.get_schedule_handle(wire.SWEEP_PREFIX + settings.task_queue)
        chat = await said((await system.tenant(retention=timedelta(days=1))).as_person("kim"))

        async def created():
            with suppress(RPCError):  # a worker does it in the background
                return await schedule.describe()

        assert (await eventually(created)).schedule.spec.intervals[0].every == timedelta(minutes=10)
    settings.clock.advance(TWO_DAYS)
    async with running(replace(settings, sweep_seconds=1)) as system:

        async def swept():
            return not await stored(system, chat.id)

        await eventually(swept)
        [first, *_] = (await schedule.describe()).info.recent_actions
        await schedule.delete()
        result = await system.temporal.get_workflow_handle_for(Sweep.run, first.action.workflow_id).result()
        assert (result.turns, result.chats) == (1, 1)


async def test_a_worker_that_may_not_create_the_schedule_says_so_and_serves(settings_on, monkeypatch, caplog):
    async def denied(*_):
        raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")

    monkeypatch.setattr(Client, "create_schedule", denied)
    with caplog.at_level(logging.WARNING, "turnkeep"):
        async with running(settings_on("sqlite")) as system:
            assert await answer((await system.tenant()).as_person("kim").start("support", "say Hi")) == "Hi"
    assert "turnkeep sweep" in caplog.text


async def test_a_chat_whose_workflow_was_terminated_in_mid_turn_is_revived(system, kim):
    gate = unique("gate")
    turn = await kim.start("support", f"hold {gate}")
    await system.script.reached(gate)
    assert (await system.chats.sweep()).revived == 0
    await system.workflow(turn.chat_id).terminate()
    assert (await system.chats.sweep()).revived == 1
    assert await status(system, wire.chat_workflow(turn.chat_id)) == "RUNNING"
    system.script.open(gate)
    assert (await turn.result()).answer == "Thinking and done"


async def test_a_reservation_that_no_turn_took_up_is_dropped_after_a_day(system, clock, kim):
    never_sent = SendTurn(
        id="lost", chat=new_id(), actor=kim.actor, text="Hi", opens=True, agent="support", data_subject="c"
    )
    await system.chats.backend.dispatcher.prepare(never_sent)
    await system.chats.sweep()
    assert await stored(system, never_sent.chat) == {"key", "subject"}
    clock.advance(TWO_DAYS)
    await system.chats.sweep()
    assert await stored(system, never_sent.chat) == set()
    assert await answer(kim.start("support", "say Hi", turn_id="lost", data_subject="c")) == "Hi"


async def test_a_large_first_message_that_waits_for_a_worker_outlasts_sweeps(settings_on):
    settings, message = settings_on("sqlite", clock=Clock()), "say " + "x" * 100_000
    async with Chats.connect(settings) as chats, Chats.connect(replace(settings, timeout=0.5)) as impatient:
        acme = chats.tenant("acme")
        await acme.configure()
        await acme.put_person("kim", content=True)
        turn = await acme.as_person("kim").by_signal.start("support", message)
        settings.clock.advance(TWO_DAYS)
        swept = await impatient.sweep()  # it shares the first client's store, and so gives up on Temporal alone
        assert (swept.chats, swept.payloads, swept.postponed >= 2) == (0, 0, True)
    async with running(settings) as system:
        assert (await system.chats.sweep()).payloads == 1
        chat = system.chats.tenant("acme").as_person("kim").chat(turn.chat_id)
        assert (await chat.turn(turn.id).result()).answer == message[4:]
    async with running(settings) as system:  # it replays the run without the payload
        chat = system.chats.tenant("acme").as_person("kim").chat(turn.chat_id)
        await answer(chat.send("Again"))
        assert await messages(chat) == [message, "Again"]


@pytest.mark.parametrize("database", ["postgres"])
async def test_a_list_keeps_only_the_payloads_that_its_run_needs(system, clock, acme):
    await acme.put_team(team := unique("team"))
    [member], feed = await rows(system, "members", name=team), system.chats.backend.lists
    handle = system.temporal.get_workflow_handle(wire.list_workflow(member.id))
    await feed.rebuild(member.id)
    for _ in range(3):
        large = [Change((False, 1, new_id(), 1), Shelf("support", False, False)) for _ in range(1500)]
        await handle.signal(wire.ROWS_SIGNAL, RowBatch(large))
        for _ in range(RUN_SIGNALS + 5):
            await handle.signal(wire.ROWS_SIGNAL, RowBatch())
    await feed.page(member.id, Query(1))
    before = len(await rows(system, "payloads", key_id=member.id))
    await system.chats.sweep()
    assert len(await rows(system, "payloads", key_id=member.id)) == before > 3

    clock.advance(TWO_DAYS)
    await system.chats.sweep()
    started = (await handle.fetch_history()).events[0].workflow_execution_started_event_attributes
    [state] = await SealingCodec(system.chats.backend.store, handle.id).decode(started.input.payloads)
    assert len(state.data) > 100_000
    assert len(await rows(system, "payloads", key_id=member.id)) <= 2


async def test_the_list_of_a_member_who_was_removed_while_temporal_was_away_is_ended(system, acme, kim, lee):
    await kim.list(), await lee.list()
    removed = wire.list_workflow(await system.chats.backend.store.write(members.remove, acme.actor, "person", "kim"))

    async def ended():
        await system.chats.sweep()
        return await status(system, removed) == "TERMINATED"

    await eventually(ended)
    with pytest.raises(NotFound):
        await kim.list()
    assert (await lee.list()).rows == []


async def test_while_temporal_is_away_erasure_and_retention_still_delete(settings_on):
    async with running(settings_on("sqlite", clock=Clock())) as system:
        name = (await system.tenant(retention=timedelta(days=1))).name
        expired, erased = [await said(system.chats.tenant(name).as_person("kim")) for _ in range(2)]
    system.settings.clock.advance(TWO_DAYS)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        away = {"TEMPORAL_ADDRESS": f"127.0.0.1:{not_listening.getsockname()[1]}"}
        async with Chats.connect(replace(system.settings, temporal=away)) as chats:
            receipt = await chats.tenant(name).erase(chat=erased.id)
            assert (await chats.sweep()).postponed
            offline = replace(system, chats=chats)
            assert (await stored(offline, erased.id), await stored(offline, expired.id)) == (set(), {"key"})
    async with running(system.settings) as system:
        assert (await system.chats.sweep()).postponed == 0
        await system.chats.tenant(name).erasure(receipt.id, wait=True)
        assert await stored(system, expired.id) == set()
