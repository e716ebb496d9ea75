"""Copying turns into a reserved fork, a bounded batch at a time, before its first turn is admitted."""

from contextlib import suppress

from msgspec.structs import asdict
from sqlalchemy import bindparam, func, select

from turnkeep.core.limits import MIB
from turnkeep.core.refusals import Corrupt, no_such_chat
from turnkeep.core.stream import ENDED
from turnkeep.core.views import microseconds
from turnkeep.store import history, lifecycle, pins, requests, stream
from turnkeep.store.records import SEALED_TURN_FIELDS, ChatRow, TurnRow, turn_field
from turnkeep.store.standing import load_chat, oldest_kept
from turnkeep.store.tables import journal, turns
from turnkeep.store.transaction import Tx
from turnkeep.store.turns import IN_CHAT

_BATCH_ROWS, _BATCH_BYTES = 200, 4 * MIB
_RANGE = IN_CHAT, turns.c.number > bindparam("after"), turns.c.number <= bindparam("through")
_JOURNAL_SIZE = (
    select(func.coalesce(func.sum(func.length(journal.c.step)), 0))
    .where(journal.c.chat_id == turns.c.chat_id, journal.c.number == turns.c.number)
    .scalar_subquery()
)
_SIZE = func.length(turns.c.message) + func.coalesce(func.length(turns.c.answer), 0) + _JOURNAL_SIZE
_SIZES = select(turns.c.number, _SIZE).where(*_RANGE).order_by(turns.c.number).limit(_BATCH_ROWS)
_TURNS = select(turns).where(*_RANGE)


def copy_batch(tx: Tx, fork_id: str) -> bool:
    """Copy the next turns, and say whether any are left."""
    found = load_chat(tx, fork_id)
    if not found or found[1].status != "reserved" or not found[1].forked_from:
        return False
    # Holding the source keeps an erasure from missing these copies.
    source, locked = load_chat(tx, found[1].forked_from, lock=True), load_chat(tx, fork_id, lock=True)
    if not source or not locked or source[1].status != "live" or locked[1].status == "erased":
        raise no_such_chat()
    tenant, fork = locked
    if fork.status != "reserved" or fork.turns == fork.fork_after:
        return False
    source_id, through = source[1].id, _batch_end(tx, source[1].id, fork)
    oldest = oldest_kept(tx, tenant.retention, source_id)
    batch = [TurnRow(*row) for row in tx.all(_TURNS, chat=source_id, after=fork.turns, through=through)]
    batch = [turn for turn in batch if turn.state in ENDED and turn.created_at >= oldest]
    tx.put(turns, [asdict(_copy(tx, turn, fork.id)) for turn in batch])
    for turn in batch:
        if turn.state == "failed" or turn.retry_of:  # what a retry in the fork goes on from
            stream.copy_journal(tx, source_id, turn.number, fork.id)
            requests.copy(tx, [each for each in requests.of_turn(tx, source_id, turn.number) if each.reply], turn)
    fork.turns, fork.failed = through, fork.failed + sum(turn.state == "failed" for turn in batch)
    if through == fork.fork_after:
        for pin in pins.with_repeats(tx, source_id, oldest):
            if pin.id <= through:
                pins.add(tx, fork.id, pin.id, pin.text, microseconds(pin.created_at))
        if summary := history.summary_before(tx, source_id, through + 1, oldest):
            history.put_summary(tx, fork.id, summary)
    lifecycle.save(tx, fork, publish=False)
    return through < fork.fork_after


def _batch_end(tx: Tx, source_id: str, fork: ChatRow) -> int:
    sizes, room = tx.all(_SIZES, chat=source_id, after=fork.turns, through=fork.fork_after), _BATCH_BYTES
    for number, size in sizes:
        if (room := room - size) < 0:
            return int(number)
    return int(sizes[-1][0]) if len(sizes) == _BATCH_ROWS else fork.fork_after


def _copy(tx: Tx, turn: TurnRow, fork_id: str) -> TurnRow:
    old, new = tx.key(turn.chat_id), tx.key(fork_id)
    for field in SEALED_TURN_FIELDS:
        if sealed := getattr(turn, field):
            context, copy = turn_field(turn.number, field), b""
            with suppress(Corrupt):  # it stays corrupt in the fork
                copy = new.seal(old.open(sealed, context), context)
            setattr(turn, field, copy)
    turn.chat_id, turn.origin = fork_id, turn.origin or turn.chat_id
    return turn
