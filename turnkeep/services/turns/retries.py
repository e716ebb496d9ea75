"""What a retry takes over from the turns that failed before it: their finished steps, and decisions about them."""

from contextlib import suppress

from sqlalchemy import exists, select

from turnkeep.core import decisions
from turnkeep.core.journal import for_retry
from turnkeep.core.records import TurnRow
from turnkeep.core.refusals import Corrupt
from turnkeep.core.stream import finished_calls
from turnkeep.services.turns import requests, stream
from turnkeep.store import tables
from turnkeep.store.content import insert_copy
from turnkeep.store.tables import turns
from turnkeep.store.transaction import Tx

_HAS_STEPS, _HAS_REQUESTS = (
    exists().where(table.c.chat_id == turns.c.chat_id, table.c.number == turns.c.number)
    for table in (tables.journal, tables.requests)
)


def inherit(tx: Tx, retry: TurnRow) -> None:
    """Copy from the latest earlier turn of the retry's chain that got anywhere."""
    earlier = select(turns.c.number, turns.c.sender_id).where(
        turns.c.chat_id == retry.chat_id, turns.c.number < retry.number, _HAS_STEPS | _HAS_REQUESTS
    )
    # Two statements, because each has an index and their OR has none.
    chain = [row for link in (turns.c.id, turns.c.retry_of) for row in tx.all(earlier.where(link == retry.retry_of))]
    if not chain:
        return
    last = max(chain, key=lambda turn: turn.number)
    steps = for_retry(stream.steps(tx, retry.chat_id, last.number))
    decided = [
        request.id
        for request in requests.of_turn(tx, retry.chat_id, last.number)
        if decisions.holds_for_retry(request, same_sender=last.sender_id == retry.sender_id)
    ]
    for row in tx.all(select(tables.requests).where(tables.requests.c.id.in_(decided))):
        insert_copy(tx, tables.requests, row._asdict(), number=retry.number, turn_id=retry.id, turn_at=retry.created_at)
    stream.write_steps(tx, retry, steps)
    with suppress(Corrupt):  # replay tells readers nothing of the calls that it does not run again
        told = finished_calls(stream.events(tx, retry.chat_id, last.number))
        stream.append(tx, [(retry, event) for event in told])
