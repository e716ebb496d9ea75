"""The earlier turns and summaries that a window is chosen from."""

from collections.abc import Iterator

import msgspec
from sqlalchemy import bindparam, case, select

from turnkeep.codecs.envelope import Key
from turnkeep.core.carrying import Pair, carry
from turnkeep.core.window import BUDGET_BYTES, COMPACT_TURNS, History, Summary
from turnkeep.store.corruption import left_out_if_corrupt
from turnkeep.store.records import turn_field
from turnkeep.store.tables import summaries, turns
from turnkeep.store.transaction import Row, Tx
from turnkeep.store.turns import IN_CHAT

_BATCH = 50
_WHOLE = [case((turns.c.carried.is_(None), column)) for column in (turns.c.message, turns.c.answer)]
_EARLIER = (
    select(turns.c.number, turns.c.created_at, turns.c.state, turns.c.finish, turns.c.carried, *_WHOLE)
    .where(IN_CHAT, turns.c.number < bindparam("before"), turns.c.number > bindparam("after"))
    .order_by(turns.c.number.desc())
    .limit(bindparam("rows"))
)
_SUMMARY = (
    select(summaries.c.through, summaries.c.covers, summaries.c.oldest_at, summaries.c.summary)
    .where(summaries.c.chat_id == bindparam("chat"), summaries.c.through < bindparam("before"))
    .order_by(summaries.c.through.desc())
    .limit(bindparam("rows"))
)


def summary_before(tx: Tx, chat_id: str, number: int, oldest: int) -> Summary | None:
    if (row := tx.one(_SUMMARY, chat=chat_id, before=number, rows=1)) and row[2] >= oldest:
        with left_out_if_corrupt(chat_id):
            return Summary(tx.key(chat_id).open_text(row[3], turn_field(row[0], "summary")), *row[:3])
    return None


def put_summary(tx: Tx, chat_id: str, summary: Summary) -> None:
    row = {
        "chat_id": chat_id,
        "through": summary.through,
        "covers": summary.covers,
        "oldest_at": summary.oldest_at,
        "summary": tx.key(chat_id).seal_text(summary.text, turn_field(summary.through, "summary")),
    }
    tx.put(summaries, [row], replace=("covers", "oldest_at", "summary"))


def pairs(tx: Tx, chat_id: str, history: History, *, after: int, before: int, oldest: int) -> list[Pair]:
    """The newest turns that can be carried, oldest first: enough to fill the window, and one summary request more."""
    summarizes = history.compact == "summarize"
    count = 2 * COMPACT_TURNS if summarizes else history.turns
    size = history.threshold_bytes + (BUDGET_BYTES if summarizes else 0)
    key, found = tx.key(chat_id), []
    for row in _newest_first(tx, chat_id, after, before, min(count, _BATCH)):
        if row[1] < oldest:
            break
        if row[2] in ("done", "cancelled"):
            with left_out_if_corrupt(chat_id):
                found.append(_pair(key, row))
                size -= found[-1].size
        if len(found) == count or size < 0:
            break
    return found[::-1]


def _newest_first(tx: Tx, chat_id: str, after: int, before: int, batch: int) -> Iterator[Row]:
    while before > after + 1 and (rows := tx.all(_EARLIER, chat=chat_id, after=after, before=before, rows=batch)):
        yield from rows
        before = rows[-1][0]


def _pair(key: Key, row: Row) -> Pair:
    number, at, state, finish, carried, message, answer = row
    if carried:
        return Pair(number, at, *msgspec.json.decode(key.open(carried, turn_field(number, "carried"))))
    message = key.open_text(message, turn_field(number, "message"))
    answer = key.open_text(answer or b"", turn_field(number, "answer"))
    return carry(number, at, message, answer, stopped=state == "cancelled", finish=finish)
