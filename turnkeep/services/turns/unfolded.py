"""The sweep's folding of streams that ended in format 1, which left them as chunks."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import bindparam, exists, select

from turnkeep.core.refusals import Corrupt
from turnkeep.services.access.context import load_chat
from turnkeep.services.turns import stream
from turnkeep.store import content, paging
from turnkeep.store.rows import TURN
from turnkeep.store.tables import chunks, turns
from turnkeep.store.transaction import Row, Tx

_HAS_ENDED = exists().where(
    turns.c.chat_id == chunks.c.chat_id, turns.c.number == chunks.c.number, turns.c.ended_at.is_not(None)
)
_FIRST_CHUNK = chunks.c.position == 1
_NUMBERS = (
    select(chunks.c.number)
    .where(chunks.c.chat_id == bindparam("chat"), chunks.c.number > bindparam("after"), _FIRST_CHUNK, _HAS_ENDED)
    .order_by(chunks.c.number)
    .limit(paging.BATCH_ROWS)
)
_TURN = select(*TURN.columns).where(turns.c.chat_id == bindparam("chat"), turns.c.number == bindparam("turn"))


def chats_after(tx: Tx, after: str) -> Sequence[Row]:
    return paging.batch_after(tx, select(chunks.c.chat_id).distinct().where(_FIRST_CHUNK, _HAS_ENDED), after)


def fold_batch(tx: Tx, chat_id: str, after: int) -> int | None:
    """Returns the number of the turn after which to go on, if any may be left."""
    found = load_chat(tx, chat_id, lock=True)
    if found is None or found.chat.status != "live":
        return None
    numbers: list[int] = tx.scalars(_NUMBERS, chat=chat_id, after=after)
    for number in numbers:
        with suppress(Corrupt):  # it stays as it is, so that mending the damaged row mends the stream
            [row] = tx.all(_TURN, chat=chat_id, turn=number)
            turn = content.opened(tx.key(chat_id), turns, TURN.of(row))
            tx.update(turns, stream.fold(tx, turn, stream.events(tx, chat_id, number)), chat_id=chat_id, number=number)
    return numbers[-1] if len(numbers) == paging.BATCH_ROWS else None
