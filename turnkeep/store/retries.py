"""What a retry takes over from the turns that failed before it: their finished steps, and decisions about them."""

from sqlalchemy import exists, select

from turnkeep.core.journal import for_retry
from turnkeep.store import requests, stream, tables, turns
from turnkeep.store.records import TurnRow
from turnkeep.store.transaction import Tx

_turns = tables.turns.c
_HAS_JOURNAL = [
    exists().where(table.c.chat_id == _turns.chat_id, table.c.number == _turns.number)
    for table in (tables.journal, tables.requests)
]


def inherit(tx: Tx, retry: TurnRow) -> None:
    earlier = select(*turns.FACT_COLUMNS).where(
        _turns.chat_id == retry.chat_id, _turns.number < retry.number, _HAS_JOURNAL[0] | _HAS_JOURNAL[1]
    )
    chain = [
        TurnRow(*row) for link in (_turns.id, _turns.retry_of) for row in tx.all(earlier.where(link == retry.retry_of))
    ]
    if not chain:
        return
    last = max(chain, key=lambda turn: turn.number)
    steps = for_retry(stream.steps(tx, last.chat_id, last.number))
    decided = [
        request
        for request in requests.of_turn(tx, last.chat_id, last.number)
        if request.reply and request.kind != "budget" and (last.sender_id == retry.sender_id or request.is_denied(tx))
    ]
    requests.copy(tx, decided, retry)
    stream.write_steps(tx, retry.chat_id, retry.number, steps)
