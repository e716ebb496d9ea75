import asyncio

import pytest

from tests.system import answer, said, unique
from turnkeep import AlreadyExists
from turnkeep.core import wire
from turnkeep.workflows import conversation


@pytest.mark.slow
async def test_a_turn_costs_temporal_the_same_at_turn_200_as_at_turn_2_over_several_runs(sqlite_system, monkeypatch):
    # A turn takes 12 events, or 9 when its end shares a workflow task with the next send. Either way makes three runs.
    monkeypatch.setattr(conversation, "RUN_EVENTS", 900)
    system, first = sqlite_system, unique("first")
    kim = (await system.tenant()).as_person("kim")
    chat = await said(kim, first, turn_id="one")
    for number in range(2, 212):
        await answer(chat.send(f"{number:04} ".ljust(1000, "x")))

    runs = await system.runs(wire.chat_workflow(chat.id))
    events = [event for run in runs for event in run.events]
    starts = [
        at for at, event in enumerate(events) if event.HasField("workflow_execution_update_accepted_event_attributes")
    ]
    assert len(runs) >= 3 and len(starts) == 211
    for low, high in ((1, 11), (199, 209), (1, 209)):
        span = events[starts[low] : starts[high]]
        assert len(span) <= 14 * (high - low)
        assert sum(event.ByteSize() for event in span) <= 5000 * (high - low)

    assert await answer(kim.start("support", first, turn_id="one")) == f"Echo: {first}"
    assert len(system.script.requests_with(first)) == 1
    with pytest.raises(AlreadyExists):
        await kim.start("support", "Other text", turn_id="one")
    newest = await chat.read(limit=200)
    turns = (await chat.read(cursor=newest.cursor)).turns + newest.turns
    assert [turn.message[:4] for turn in turns[1:]] == [f"{number:04}" for number in range(2, 212)]


@pytest.mark.slow
async def test_commands_sent_while_the_workflow_continues_as_new_each_apply_once(system, acme, kim):
    chat = await said(kim)
    signals, rounds = kim.by_signal.chat(chat.id), 0
    while len(await system.runs(wire.chat_workflow(chat.id))) < 2:
        for _ in range(10):
            rounds += 1
            turn, renamed, _ = await asyncio.gather(
                signals.send(str(rounds)), signals.rename(f"Title {rounds}"), chat.share(person="lee")
            )
            await chat.unshare(person="lee")
    await turn.result()
    assert (await renamed.outcome()).status == "applied"
    page = await chat.read(limit=200)
    assert [turn.message for turn in page.turns[1:]] == [str(n) for n in range(1, rounds + 1)]
    assert page.title == f"Title {rounds}"
    assert len((await acme.audit(event="conversation.shared", limit=200)).rows) == rounds
