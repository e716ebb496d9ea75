"""What a retry takes over from the turns that failed before it: their finished steps, and decisions about them."""

from contextlib import suppress

from sqlalchemy import ColumnElement, exists, select, update

from turnkeep.core import decisions, journal
from turnkeep.core.records import TurnRow
from turnkeep.core.refusals import Corrupt
from turnkeep.core.stream import finished_calls
from turnkeep.services.files import attached
from turnkeep.services.turns import requests, stream
from turnkeep.store import tables
from turnkeep.store.content import ChatContent, insert_copy
from turnkeep.store.tables import turns
from turnkeep.store.transaction import Row, Tx

_HAS_STEPS, _HAS_REQUESTS = (
    exists().where(table.c.chat_id == turns.c.chat_id, table.c.number == turns.c.number)
    for table in (tables.journal, tables.requests)
)


def _furthest(tx: Tx, turn: TurnRow, *where: ColumnElement[bool]) -> Row | None:
    """The latest turn of this one's chain that got anywhere."""
    facts = turns.c.number, turns.c.sender_id, turns.c.created_at, turns.c.ended_at, turns.c.lost_calls
    some = select(*facts).where(
        turns.c.chat_id == turn.chat_id, _HAS_STEPS | _HAS_REQUESTS | turns.c.lost_calls, *where
    )
    first = turn.retry_of or turn.id
    # Two statements, because each has an index and their OR has none.
    chain = [row for link in (turns.c.id, turns.c.retry_of) for row in tx.all(some.where(link == first))]
    return max(chain, key=lambda each: each.number, default=None)


def has_calls(tx: Tx, chat_id: str, number: int) -> bool:
    """It opens no step, since the sweep must get past a chat whose key is damaged."""
    return journal.has_calls(tx.scalars(select(tables.journal.c.key).filter_by(chat_id=chat_id, number=number)))


def has_lost_calls(chat: ChatContent, turn: TurnRow) -> bool:
    """Whether going on from this turn's chain needs tool calls that are no longer kept."""
    last = _furthest(chat.tx, turn)
    if last is None or last.ended_at is None:  # a retry that has begun has a copy of its own
        return False
    is_too_old = not chat.retention.keeps_tools(last.created_at)
    return bool(last.lost_calls or (is_too_old and has_calls(chat.tx, chat.chat_id, last.number)))


def drop_journal(tx: Tx, chat_id: str, number: int) -> None:
    this_turn = update(turns).filter_by(chat_id=chat_id, number=number, lost_calls=None)  # a second drop finds no calls
    tx.run(this_turn.values(lost_calls=has_calls(tx, chat_id, number)))
    tx.delete(tables.journal, chat_id=chat_id, number=number)


def inherit(chat: ChatContent, retry: TurnRow) -> None:
    tx, last = chat.tx, _furthest(chat.tx, retry, turns.c.number < retry.number)
    if last is None or not chat.retention.keeps_tools(last.created_at):
        return
    steps = journal.for_retry(stream.steps(tx, retry.chat_id, last.number))
    decided = [
        request.id
        for request in requests.of_turn(tx, retry.chat_id, last.number)
        if decisions.holds_for_retry(request, same_sender=last.sender_id == retry.sender_id)
    ]
    for row in tx.all(select(tables.requests).where(tables.requests.c.id.in_(decided))):
        insert_copy(tx, tables.requests, row._asdict(), number=retry.number, turn_id=retry.id, turn_at=retry.created_at)
    stream.write_steps(tx, retry, steps)
    file_ids = {file.id for step in steps.values() for file in step.files}
    attached.attach(chat, retry, [each for each in file_ids if attached.find(chat, each)], of_tools=True)
    with suppress(Corrupt):  # replay tells readers nothing of the calls that it does not run again
        told = finished_calls(stream.events(tx, retry.chat_id, last.number))
        stream.append(tx, [(retry, event) for event in told])
