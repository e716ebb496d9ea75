from datetime import timedelta

import pytest

from tests.services.privacy.looking import last_request, messages, not_found, rows, status, stored, summarized
from tests.system import answer, eventually, said, unique
from turnkeep import Forbidden, ReasonRequired
from turnkeep.core import wire
from turnkeep.services.privacy import retention


def days(number):
    return timedelta(days=number)


@pytest.fixture
async def acme(system):
    return await system.tenant(retention=days(30))


async def test_a_tenant_keeps_everything_until_it_sets_a_period(system, clock):
    acme = await system.tenant()
    chat = await said(acme.as_person("kim"))
    clock.advance(days(3650))
    await system.chats.sweep()
    assert await messages(chat) == ["Hello"]

    await acme.configure(retention=days(30))
    await not_found(chat.read())


async def test_a_turn_and_all_that_came_of_it_is_unreadable_when_too_old_and_then_deleted(system, clock, kim):
    chat = await summarized(kim, "Quill")
    old = (await chat.read()).turns[0].id
    clock.advance(days(20))
    assert await answer(chat.send("say Newer")) == "Newer"
    assert "Summary of 2 earlier turns" in last_request(system)
    clock.advance(days(11))

    page = await chat.read()
    assert ([turn.message for turn in page.turns], page.title, page.pins) == (["say Newer"], None, [])
    assert [(row.title, row.preview) for row in (await kim.list()).rows] == [(None, "Newer")]
    assert (await chat.log()).rows == []
    assert "Quill" not in await chat.export("json")
    await not_found(chat.turn(old).result(), anext(chat.turn(old).stream()), chat.fork("Hi", after=old), kim.turn(old))
    assert {"pins", "summaries", "log", "title"} <= await stored(system, chat.id)

    await system.chats.sweep()
    assert await stored(system, chat.id) == {"turns", "commands", "preview", "key"}
    assert {row.number for row in await rows(system, "turns", chat_id=chat.id)} == {5}


@pytest.mark.parametrize("swept", [False, True])
async def test_the_model_is_given_no_expired_turn_pin_or_summary_but_their_count(system, clock, kim, swept):
    chat = await summarized(kim, "Quill")
    clock.advance(days(20))
    await answer(chat.send("say Newer"))
    clock.advance(days(11))
    if swept:
        await system.chats.sweep()
    await answer(chat.send("Next"))
    given = last_request(system)
    assert "say Newer" in given
    assert "4 earlier turns" in given
    assert not any(gone in given for gone in ("Quill", "yyy", "Summary of"))


async def test_a_rename_ages_from_when_it_was_made(system, clock, kim):
    chat = await said(kim)
    clock.advance(days(10))
    await chat.rename("Mine")
    clock.advance(days(10))
    await answer(chat.send("Again"))
    clock.advance(days(15))
    await system.chats.sweep()
    assert (await chat.read()).title == "Mine"

    clock.advance(days(6))
    assert (await chat.read()).title is None
    await system.chats.sweep()
    assert "title" not in await stored(system, chat.id)


async def test_a_chat_goes_with_its_last_turn_and_its_first_does_not_bring_it_back(system, clock, kim, lee):
    chat = await said(kim, "tool 1", turn_id="first", data_subject="customer-7")
    await chat.share(person="lee")
    clock.advance(days(29))
    fork = kim.chat((await (await chat.fork("Fork")).result()).chat_id)
    clock.advance(days(2))
    await not_found(chat.read(), chat.facts(), chat.log(), chat.send("Hi"))
    assert (await lee.list()).rows == []
    assert await messages(fork) == ["Fork"]

    reports = []
    swept = await system.chats.sweep(reports.append)
    assert swept.chats >= 1
    assert reports[-1] == swept != reports[0]
    assert await stored(system, chat.id) == set()
    assert await status(system, wire.chat_workflow(chat.id)) != "RUNNING"
    assert len(await rows(system, "turns", chat_id=fork.id)) == 1
    assert ([row.id for row in (await kim.list()).rows], (await lee.list()).rows) == ([fork.id], [])
    assert await rows(system, "list_rows", chat_id=chat.id) == []
    await not_found(kim.start("support", "tool 1", turn_id="first", data_subject="customer-7"))


async def test_an_expired_turn_that_waits_or_runs_is_ended_and_the_next_one_runs(system, clock, acme, kim):
    olga, gate = acme.as_person("olga"), unique("gate")
    waiting = await said(kim, "refund 42")
    [request] = (await olga.requests()).rows
    running = await kim.start("support", f"hold {gate}")
    await system.script.reached(gate)
    clock.advance(days(20))
    queued = [await chat.send("say Next", if_busy="queue") for chat in (waiting, kim.chat(running.chat_id))]
    clock.advance(days(11))
    assert (await olga.requests()).rows == []
    await not_found(olga.approve(request.id))

    await system.chats.sweep()
    assert [(await turn.result()).answer for turn in queued] == ["Next", "Next"]
    assert not {"requests", "journal"} & await stored(system, waiting.id)


async def test_a_longer_log_outlives_its_chat_and_is_read_with_a_reason(system, clock, acme, kim):
    await acme.configure(log_retention=days(90))
    chat = await said(kim, "tool 42")
    by_olga = acme.as_person("olga").chat(chat.id)
    clock.advance(days(31))
    await system.chats.sweep()
    assert await stored(system, chat.id) == {"log", "key"}
    await not_found(chat.read(), by_olga.read(reason="Dispute"))
    with pytest.raises(Forbidden, match="has expired"):
        await chat.log()
    with pytest.raises(ReasonRequired):
        await by_olga.log()
    assert [entry.result for entry in (await by_olga.log(reason="Dispute")).rows] == ["found 42"]

    clock.advance(days(60))
    await not_found(by_olga.log(reason="Dispute"))
    await system.chats.sweep()
    assert await stored(system, chat.id) == set()


async def test_a_shorter_log_goes_before_its_turn(system, clock, acme, kim):
    await acme.configure(retention=None, log_retention=days(7))
    chat = await said(kim, "tool 42")
    clock.advance(days(8))
    assert (await chat.log()).rows == []
    await system.chats.sweep()
    assert "log" not in await stored(system, chat.id)
    assert await messages(chat) == ["tool 42"]


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["tenant", "subject", "chat"])
async def test_under_a_hold_turns_of_every_age_are_kept_and_carried(system, clock, acme, kim, scope):
    chat, other = await summarized(kim, "Quill", data_subject="customer-7"), await said(kim, "refund 1")
    await chat.rename("Kept")
    target = {scope: {"tenant": True, "subject": "customer-7", "chat": chat.id}[scope]}
    await acme.hold(**target)
    before = await stored(system, chat.id)
    clock.advance(days(400))
    await system.chats.sweep()

    assert await stored(system, chat.id) == before
    assert bool(await stored(system, other.id)) == bool((await kim.requests()).rows) == (scope == "tenant")
    page = await chat.read()
    assert (len(page.turns), len(page.pins), page.title) == (4, 1, "Kept")
    assert "Kept" in [row.title for row in (await kim.list()).rows]
    assert (await chat.log()).rows
    await answer(chat.send("Next"))
    assert all(kept in last_request(system) for kept in ("Quill likes tea", "Summary of 2 earlier turns", "say so"))

    await acme.release(**target)
    assert await messages(chat) == ["Next"]
    await system.chats.sweep()
    assert len(await rows(system, "turns", chat_id=chat.id)) == 1


async def test_a_sweep_works_through_many_batches_past_what_is_held(system, clock, acme, kim, monkeypatch):
    monkeypatch.setattr(retention, "BATCH_ROWS", 2)
    clock.frozen = clock() - clock.ahead
    held, *others = [await said(kim, "tool 1") for _ in range(4)]
    clock.frozen = None
    await acme.hold(chat=held.id)
    clock.advance(days(31))
    await system.chats.sweep()
    assert [await stored(system, chat.id) for chat in others] == [set()] * 3
    assert await messages(held) == ["tool 1"]


async def test_an_idle_chats_run_is_closed_once_its_message_is_past_a_newly_set_period(clocked_sqlite):
    system = clocked_sqlite
    acme = await system.tenant(retention=None)
    kim = acme.as_person("kim")
    chat = await said(kim)
    first_run = (await system.workflow(chat.id).describe()).run_id
    # The store takes this turn for a day younger, while Temporal's own clock runs on.
    system.settings.clock.advance(days(1))
    await answer(chat.send("Younger"))
    system.settings.clock.advance(-timedelta(hours=12))
    await acme.configure(retention=timedelta(seconds=1))
    await system.chats.sweep()

    async def rolled_over():
        return (await system.workflow(chat.id).describe()).run_id != first_run

    await eventually(rolled_over)
    assert await messages(chat) == ["Younger"]
