"""A turn's events and its journal of finished steps, sealed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec
from sqlalchemy import bindparam, select

from turnkeep.codecs.envelope import Key
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.journal import Step, spent_on
from turnkeep.core.records import TurnRow
from turnkeep.core.refusals import Corrupt
from turnkeep.core.stream import Event, reasoning_of, text_of
from turnkeep.core.usage import Usage
from turnkeep.store.content import seal, unseal
from turnkeep.store.tables import chunks, journal
from turnkeep.store.transaction import Row, Tx

_EVENTS = select(chunks.c.position, chunks.c.event).where(
    chunks.c.chat_id == bindparam("chat"), chunks.c.number == bindparam("turn"), chunks.c.position > bindparam("offset")
)
_STEPS = select(journal).where(journal.c.chat_id == bindparam("chat"), journal.c.number == bindparam("turn"))
_event, _step = msgspec.json.Decoder(Event), msgspec.msgpack.Decoder(Step)


def append(tx: Tx, new: Sequence[tuple[TurnRow, Event]]) -> None:
    """Events carry their offsets, so writing them twice changes nothing."""
    rows = []
    for turn, event in new:
        place = {"chat_id": turn.chat_id, "number": turn.number, "position": event.offset}
        rows.append(place | {"event": seal(tx.key(turn.chat_id), chunks.c.event, msgspec.json.encode(event), **place)})
    tx.put(chunks, rows)


def events(tx: Tx, chat_id: str, number: int, offset: int = 0) -> list[Event]:
    return opened_events(tx, chat_id, number, offset, tx.all(_EVENTS, chat=chat_id, turn=number, offset=offset))


def opened_events(tx: Tx, chat_id: str, number: int, offset: int, rows: Sequence[Row]) -> list[Event]:
    if not (sealed := sorted((row.position, row.event) for row in rows)):
        return []
    if max(position for position, _ in sealed) != offset + len(sealed):
        raise Corrupt(f"Part of the stream of turn {number} is missing. Read the turn's result instead.")
    key = tx.key(chat_id)
    return [_event.decode(unseal(key, chunks.c.event, event, number=number, position=at)) for at, event in sealed]


def write_steps(tx: Tx, turn: TurnRow, new: Mapping[str, Step]) -> None:
    rows = []
    for name, step in new.items():
        place = {"chat_id": turn.chat_id, "number": turn.number, "key": name}
        rows.append(place | {"step": seal(tx.key(turn.chat_id), journal.c.step, msgspec.msgpack.encode(step), **place)})
    tx.put(journal, rows, replace=("step",))


def opened_step(key: Key, row: Row) -> Step:
    return _step.decode(unseal(key, journal.c.step, row.step, number=row.number, key=row.key))


def steps(tx: Tx, chat_id: str, number: int) -> dict[str, Step]:
    return {row.key: opened_step(tx.key(chat_id), row) for row in tx.all(_STEPS, chat=chat_id, turn=number)}


def output_so_far(tx: Tx, chat_id: str, number: int) -> Ending:
    """How a turn ends if it is stopped now: its answer is what readers have been given."""
    usage = Usage()
    with suppress(Corrupt):
        usage = spent_on(steps(tx, chat_id, number).values())
    try:
        given = events(tx, chat_id, number)
    except Corrupt as corrupt:
        return Ending("failed", usage=usage, failure=Failure("corrupt", str(corrupt)))
    if given and given[-1].type in ("text", "reasoning"):
        usage += Usage(requests=1, cost=None)  # a request that is cut off is billed, but reports nothing
    return Ending("cancelled", text_of(given), reasoning_of(given), usage)
