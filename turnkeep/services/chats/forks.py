"""Copying turns into a reserved fork, a bounded batch at a time, before its first turn is admitted."""

from typing import Any

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Table, bindparam, func, select

from turnkeep.core.limits import MIB
from turnkeep.core.records import ChatRow
from turnkeep.core.refusals import no_such_chat
from turnkeep.core.stream import ENDED
from turnkeep.core.versions import Path
from turnkeep.services.access.context import load_chat
from turnkeep.services.chats import changing
from turnkeep.services.turns import history, paths, retries
from turnkeep.store.content import ChatContent, insert_copy, kept, sealed_columns
from turnkeep.store.tables import OF_CHATS, STREAM_COLUMNS, turns
from turnkeep.store.transaction import Row, Tx

_BATCH_ROWS, _BATCH_BYTES = 200, 4 * MIB
_FORKED = [table for table, declared in OF_CHATS.items() if declared.forked != "never"]
_NOT_COPIED = dict.fromkeys(("message_context", *STREAM_COLUMNS))


def _bytes_in(table: Table) -> ColumnElement[Any]:
    """For a statement on `turns`: how much content the table has for that turn."""
    own = table.alias()
    size = sum(func.coalesce(func.length(own.c[column.name]), 0) for column in sealed_columns(table))
    total = select(func.coalesce(func.sum(size), 0)).where(
        own.c.chat_id == turns.c.chat_id, own.c.number == turns.c.number
    )
    return total.scalar_subquery()


_SIZE: Any = sum(map(_bytes_in, _FORKED))
_NEXT_TURNS = (
    kept(turns, turns.c.number, turns.c.state, turns.c.retry_of, _SIZE.label("size"))
    .where(turns.c.number > bindparam("after"), turns.c.number <= bindparam("through"), turns.c.state.in_(ENDED))
    .order_by(turns.c.number)
    .limit(_BATCH_ROWS)
)


def copy_batch(tx: Tx, fork_id: str) -> bool:
    """Copy the next turns, and say whether any may be left."""
    reserved = load_chat(tx, fork_id)
    if not reserved or reserved.chat.status != "reserved" or not reserved.chat.forked_from:
        return False
    # Locking the source keeps an erasure of it from missing these copies.
    source, locked = load_chat(tx, reserved.chat.forked_from, lock=True), load_chat(tx, fork_id, lock=True)
    if not source or not locked or source.chat.status != "live" or locked.chat.status == "erased":
        raise no_such_chat()
    fork, original = locked.chat, ChatContent(tx, source.chat.id, source.retention)
    if fork.status != "reserved" or fork.turns == fork.fork_after:
        return False
    path = paths.through(tx, source.chat.id, fork.fork_after)  # for each batch: the source may switch between two
    batch, through = _next_batch(original, fork, path)
    for table in _FORKED:
        is_always = OF_CHATS[table].forked == "always"
        numbers = [turn.number for turn in batch if is_always or _serves_a_retry(turn)]
        for row in original.all(kept(table).where(table.c.number.in_(numbers))) if numbers else ():
            changes = _changes_to_turn(original, row) if table is turns else {}
            insert_copy(tx, table, row._asdict(), chat_id=fork.id, **changes)
    if through == fork.fork_after and (summary := history.summary_before(original, through + 1, path)):
        history.put_summary(tx, fork.id, summary)
    failed = fork.failed + sum(turn.state == "failed" for turn in batch)
    changing.save(tx, fork, replace(fork, turns=through, failed=failed))
    return through < fork.fork_after


def _serves_a_retry(turn: Row) -> bool:
    return bool(turn.state == "failed" or turn.retry_of)


def _changes_to_turn(original: ChatContent, turn: Row) -> dict[str, Any]:
    changes = {"origin": turn.origin or turn.chat_id, "set_aside": 0, **_NOT_COPIED}
    if _serves_a_retry(turn) and not original.retention.keeps_tools(turn.created_at):  # its journal is not copied
        changes["lost_calls"] = turn.lost_calls or retries.has_calls(original.tx, turn.chat_id, turn.number)
    return changes


def _next_batch(original: ChatContent, fork: ChatRow, path: Path) -> tuple[list[Row], int]:
    """The turns to copy now, and the number up to which the copy is then complete."""
    batch, room = [], _BATCH_BYTES
    for turn in original.all(_NEXT_TURNS.where(paths.is_on(path)), after=fork.turns, through=fork.fork_after):
        batch.append(turn)
        if (room := room - turn.size) < 0 or len(batch) == _BATCH_ROWS:
            return batch, turn.number
    return batch, fork.fork_after
