"""A turn's events and its journal of finished steps, sealed. Events are chunks until the turn's ending folds them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter

import msgspec
from msgspec.structs import replace
from sqlalchemy import bindparam, case, select

from turnkeep.codecs.envelope import Key
from turnkeep.core import folding
from turnkeep.core.carrying import parts_so_far
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.journal import Step, files_by_call, memory_so_far, spent_on
from turnkeep.core.records import TurnRow, plain
from turnkeep.core.refusals import Corrupt
from turnkeep.core.stream import Event, reasoning_of, text_of, with_tool_text
from turnkeep.core.usage import Usage
from turnkeep.store.content import seal, unseal
from turnkeep.store.tables import chunks, journal, turns
from turnkeep.store.transaction import Row, Tx

_FOLDED = turns.c.stream, turns.c.stream_tools, turns.c.answer, turns.c.reasoning
COLUMNS = (
    *(chunks.c.position, chunks.c.event, chunks.c.tool),
    *(case((turns.c.stream.is_not(None), column)).label(f"folded_{column.name}") for column in _FOLDED),
)
"""A stream in either form. One statement reads both, so that an ending cannot come between the two."""
CHUNKS_AFTER_OFFSET = (
    (chunks.c.chat_id == turns.c.chat_id)
    & (chunks.c.number == turns.c.number)
    & (chunks.c.position > bindparam("offset"))
)
_EVENTS = (
    select(*COLUMNS)
    .outerjoin_from(turns, chunks, CHUNKS_AFTER_OFFSET)
    .where(turns.c.chat_id == bindparam("chat"), turns.c.number == bindparam("turn"))
)
_STEPS = select(journal).where(journal.c.chat_id == bindparam("chat"), journal.c.number == bindparam("turn"))
_event, _step = msgspec.json.Decoder(Event), msgspec.msgpack.Decoder(Step)


def append(tx: Tx, new: Sequence[tuple[TurnRow, Event]]) -> None:
    """Events carry their offsets, so writing them twice changes nothing."""
    rows = []
    for turn, event in new:
        place = {"chat_id": turn.chat_id, "number": turn.number, "position": event.offset}
        key, tool = tx.key(turn.chat_id), None
        if event.arguments or event.result:
            tool = seal(key, chunks.c.tool, event.arguments or event.result, **place)
            event = replace(event, arguments="", result="")
        rows.append(place | {"event": seal(key, chunks.c.event, msgspec.json.encode(event), **place), "tool": tool})
    tx.put(chunks, rows)


def events(tx: Tx, chat_id: str, number: int, offset: int = 0) -> list[Event]:
    return events_in(tx, chat_id, number, offset, tx.all(_EVENTS, chat=chat_id, turn=number, offset=offset))


def events_in(tx: Tx, chat_id: str, number: int, offset: int, rows: Sequence[Row]) -> list[Event]:
    """`rows` have `COLUMNS`."""
    if rows and rows[0].folded_stream is not None:
        return _unfolded(tx.key(chat_id), number, rows[0])[offset:]
    return opened_events(tx, chat_id, number, offset, [row for row in rows if row.position is not None])


def opened_events(tx: Tx, chat_id: str, number: int, offset: int, rows: Sequence[Row]) -> list[Event]:
    if rows and max(row.position for row in rows) != offset + len(rows):
        raise Corrupt(f"Part of the stream of turn {number} is missing. Read the turn's result instead.")
    return [_opened_event(tx.key(chat_id), number, row) for row in sorted(rows, key=attrgetter("position"))]


def _opened_event(key: Key, number: int, row: Row) -> Event:
    event = _event.decode(unseal(key, chunks.c.event, row.event, number=number, position=row.position))
    if row.tool:
        text = unseal(key, chunks.c.tool, row.tool, number=number, position=row.position).decode()
        return with_tool_text(event, text)
    return event


def fold(tx: Tx, ended: TurnRow, streamed: Sequence[Event]) -> dict[str, bytes | None]:
    """Delete an opened turn's chunks. Returns the columns that take their place, for the caller to write."""
    key, number = tx.key(ended.chat_id), ended.number
    folded = folding.fold(streamed, plain(ended.answer or "", "answer"), plain(ended.reasoning or "", "reasoning"))
    tx.delete(chunks, chat_id=ended.chat_id, number=number)
    return {
        "stream": seal(key, turns.c.stream, folded.map, number=number),
        "stream_tools": folded.tools and seal(key, turns.c.stream_tools, folded.tools, number=number),
    }


def _unfolded(key: Key, number: int, row: Row) -> list[Event]:
    entries, tools, answer, reasoning = (
        b"" if (sealed := getattr(row, f"folded_{each.name}")) is None else unseal(key, each, sealed, number=number)
        for each in _FOLDED
    )
    return folding.unfold(folding.Folded(entries, tools), answer.decode(), reasoning.decode())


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


def output_so_far(tx: Tx, chat_id: str, number: int) -> tuple[Ending, list[Event]]:
    """How a turn ends if it is stopped now, and its events: its answer is what readers have been given."""
    usage, memory, files = Usage(), None, {}
    with suppress(Corrupt):
        finished = steps(tx, chat_id, number)
        usage, memory = spent_on(finished.values()), memory_so_far(finished)
        files = files_by_call(finished.values())
    try:
        given = events(tx, chat_id, number)
    except Corrupt as corrupt:
        return Ending("failed", usage=usage, failure=Failure("corrupt", str(corrupt))), []
    if given and given[-1].type in ("text", "reasoning"):
        usage += Usage(requests=1, cost=None)  # a request that is cut off is billed, but reports nothing
    ending = Ending(
        "cancelled", text_of(given), reasoning_of(given), usage, parts=parts_so_far(given, files), memory=memory
    )
    return ending, given
