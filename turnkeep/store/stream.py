"""A turn's events and journal, sealed."""

from collections.abc import Mapping, Sequence

import msgspec
from sqlalchemy import bindparam, delete, select

from turnkeep.codecs.envelope import Key
from turnkeep.core.journal import Step
from turnkeep.core.refusals import Corrupt
from turnkeep.core.stream import Event
from turnkeep.store.corruption import resealed
from turnkeep.store.records import TurnRow, turn_field
from turnkeep.store.tables import chunks, journal
from turnkeep.store.transaction import Tx

_EVENTS = (
    select(chunks.c.position, chunks.c.event)
    .where(chunks.c.chat_id == bindparam("chat"), chunks.c.number == bindparam("turn"))
    .where(chunks.c.position > bindparam("offset"))
    .order_by(chunks.c.position)
)
_OF_TURN = journal.c.chat_id == bindparam("chat"), journal.c.number == bindparam("turn")
_STEPS = select(journal.c.key, journal.c.step).where(*_OF_TURN)
_DROP_JOURNAL = delete(journal).where(*_OF_TURN)
_event, _step = msgspec.json.Decoder(Event), msgspec.msgpack.Decoder(Step)


def append(tx: Tx, new: Sequence[tuple[TurnRow, Event]]) -> None:
    """Events carry their offsets, so writing them twice changes nothing."""
    rows = []
    for turn, event in new:
        sealed = tx.key(turn.chat_id).seal(msgspec.json.encode(event), turn_field(turn.number, f"event/{event.offset}"))
        rows.append({"chat_id": turn.chat_id, "number": turn.number, "position": event.offset, "event": sealed})
    tx.put(chunks, rows)


def events(tx: Tx, chat_id: str, number: int, offset: int = 0) -> list[Event]:
    rows = tx.all(_EVENTS, chat=chat_id, turn=number, offset=offset)
    if not rows:
        return []
    if rows[-1][0] != offset + len(rows):
        raise Corrupt(f"Part of the stream of turn {number} is missing. Read the turn's result instead.")
    key = tx.key(chat_id)
    return [_event.decode(key.open(sealed, turn_field(number, f"event/{at}"))) for at, sealed in rows]


def write_steps(tx: Tx, chat_id: str, number: int, new: Mapping[str, Step]) -> None:
    key = tx.key(chat_id)
    sealed = {
        name: key.seal(msgspec.msgpack.encode(step), turn_field(number, f"step/{name}")) for name, step in new.items()
    }
    rows = [{"chat_id": chat_id, "number": number, "key": name, "step": step} for name, step in sealed.items()]
    tx.put(journal, rows, replace=("step",))


def open_step(key: Key, number: int, name: str, sealed: bytes) -> Step:
    return _step.decode(key.open(sealed, turn_field(number, f"step/{name}")))


def steps(tx: Tx, chat_id: str, number: int) -> dict[str, Step]:
    key, rows = tx.key(chat_id), tx.all(_STEPS, chat=chat_id, turn=number)
    return {name: open_step(key, number, name, sealed) for name, sealed in rows}


def copy_journal(tx: Tx, chat_id: str, number: int, fork_id: str) -> None:
    for name, sealed in tx.all(_STEPS, chat=chat_id, turn=number):
        context = turn_field(number, f"step/{name}")
        copy = resealed(sealed, tx.key(chat_id), context, tx.key(fork_id), context)
        tx.insert(journal, chat_id=fork_id, number=number, key=name, step=copy)


def drop_journal(tx: Tx, chat_id: str, number: int) -> None:
    tx.run(_DROP_JOURNAL, chat=chat_id, turn=number)
