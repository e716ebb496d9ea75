"""What a turn costs PostgreSQL, counted on the wire."""

from collections import Counter
from datetime import timedelta

import pytest

from tests.store.counting import counted_in
from tests.system import running, said, unique


@pytest.mark.parametrize("retention", [None, timedelta(days=30)])
async def test_a_turn_with_a_reader_and_its_result_takes_13_round_trips_and_4_writes(settings_on, retention):
    settings, counted, turns = settings_on("postgres"), Counter(), []
    async with counted_in(counted, settings) as settings, running(settings) as system:
        acme = await system.tenant(retention=retention)
        chat = await said(acme.as_person("kim"))
        for _ in range(10):
            counted.clear()
            turn = await chat.send(f"hold {(gate := unique('gate'))}")
            async for _ in turn.stream():
                system.script.open(gate)  # the reader gets the first token apart from the rest, as in real use
            assert (await turn.result()).answer == "Thinking and done"
            turns.append((counted["round trips"], counted["write transactions"]))
        audited = await acme.audit(chat=chat.id)
    # New connections, the driver's preparing of statements and periodic looks can only add to a turn's count.
    round_trips, writes = min(turns)
    assert 0 < round_trips <= 13 and 0 < writes <= 4, turns
    assert [(each.event, each.actor, each.details) for each in audited.rows] == 10 * [
        ("conversation.view", "kim", {"what": "answer"})
    ]
