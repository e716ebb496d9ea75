"""The earlier turns and summaries that a window is chosen from."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace
from sqlalchemy import bindparam, case, select

from turnkeep.codecs.envelope import Key
from turnkeep.core.carrying import Pair, carry
from turnkeep.core.files import listed, words_for
from turnkeep.core.memory import Memory
from turnkeep.core.stored_parts import unpack
from turnkeep.core.versions import Path
from turnkeep.core.window import BUDGET_BYTES, COMPACT_TURNS, History, Summary
from turnkeep.services.turns import paths
from turnkeep.store.content import ChatContent, kept, left_out_if_corrupt, seal, text_or_none, unseal
from turnkeep.store.tables import chats, summaries, turns
from turnkeep.store.transaction import Row, Tx

_BATCH = 50
_UNLESS_CUT = [
    case((turns.c.carried.is_(None), each)).label(each.name)
    for each in (turns.c.message, turns.c.answer, turns.c.parts, turns.c.tool_parts)
]
_FACTS = turns.c.number, turns.c.created_at, turns.c.state, turns.c.finish
_EARLIER = (
    kept(turns, *_FACTS, turns.c.files, turns.c.carried, turns.c.carried_parts, *_UNLESS_CUT)
    .where(turns.c.number < bindparam("before"), turns.c.number > bindparam("after"), turns.c.state != "failed")
    .where(paths.IS_CHOSEN)
    .order_by(turns.c.number.desc())
    .limit(bindparam("rows"))
)
_MEMORY = kept(turns, turns.c.memory).where(turns.c.number == bindparam("number"))
_earlier = turns.alias("earlier")
TURN_WITH_MEMORY = (
    select(case((_earlier.c.memory.is_not(None), _earlier.c.number)))
    .where(_earlier.c.chat_id == chats.c.id, _earlier.c.set_aside == 0, _earlier.c.number < chats.c.current)
    .where((_earlier.c.state == "done") | _earlier.c.memory.is_not(None))
    .order_by(_earlier.c.number.desc())
    .limit(1)
    .scalar_subquery()
)
"""For a statement on `chats`: the turn whose memory the current one starts from. A turn that is done has all of it."""
_SUMMARY = (
    kept(summaries).where(summaries.c.through < bindparam("before")).order_by(summaries.c.through.desc()).limit(1)
)
_CHOSEN_SUMMARY = _SUMMARY.where(paths.has_turn_on(None, summaries.c.through))


def summary_before(chat: ChatContent, number: int, path: Path | None = None) -> Summary | None:
    """A summary is of one turn and its ancestors, so it serves every path through that turn."""
    query = _SUMMARY.where(paths.has_turn_on(path, summaries.c.through)) if path else _CHOSEN_SUMMARY
    row = chat.one(query, before=number)
    if row and (text := text_or_none(chat.key, summaries.c.summary, row.summary, through=row.through)):
        return Summary(text, row.through, row.covers, row.oldest_at)
    return None


def put_summary(tx: Tx, chat_id: str, summary: Summary) -> None:
    row = {"chat_id": chat_id, "through": summary.through, "covers": summary.covers, "oldest_at": summary.oldest_at}
    sealed = seal(tx.key(chat_id), summaries.c.summary, summary.text, **row)
    tx.put(summaries, [row | {"summary": sealed}], replace=("covers", "oldest_at", "summary"))


def pairs(chat: ChatContent, history: History, *, after: int, before: int) -> list[Pair]:
    """The newest turns that can be carried, oldest first: enough to fill the window, and one summary request more."""
    summarizes = history.compact == "summarize"
    count = 2 * COMPACT_TURNS if summarizes else history.turns
    size = history.threshold_bytes + (BUDGET_BYTES if summarizes else 0)
    found = []
    for row in _newest_first(chat, after, before, min(count, _BATCH)):
        with left_out_if_corrupt(chat.chat_id):
            pair = _with_files(chat.key, row, _pair(chat.key, row))
            found.append(pair if history.tools and chat.retention.keeps_tools(pair.at) else pair.without_tools())
            size -= found[-1].with_small_results().size
        if len(found) == count or size < 0:
            break
    return found[::-1]


def _newest_first(chat: ChatContent, after: int, before: int, batch: int) -> Iterator[Row]:
    # Each statement has a range of numbers: PostgreSQL reads and sorts the whole of a chat that it takes to be short.
    span = 4 * batch
    while batch and before > after + 1:
        floor = max(after, before - span - 1)
        yield from (rows := chat.all(_EARLIER, after=floor, before=before, rows=batch))
        before, span = (rows[-1].number, span) if len(rows) == batch else (floor + 1, 8 * span)


def _pair(key: Key, row: Row) -> Pair:
    def text(field: str) -> str:
        return unseal(key, turns.c[field], getattr(row, field) or b"", number=row.number).decode()

    if row.carried:
        message, answer = msgspec.json.decode(text("carried"))
        parts = unpack(text("carried_parts"), answer) if row.carried_parts else ()
        return Pair(row.number, row.created_at, message, answer, tuple(parts))
    answer, stored = text("answer"), "tool_parts" if row.tool_parts else "parts"
    parts = unpack(text(stored), answer) if getattr(row, stored) else ()
    stopped = row.state == "cancelled"
    return carry(row.number, row.created_at, text("message"), answer, stopped=stopped, finish=row.finish, parts=parts)


def _with_files(key: Key, row: Row, pair: Pair) -> Pair:
    if not row.files:
        return pair
    files = listed(unseal(key, turns.c.files, row.files, number=row.number))
    return replace(pair, message=words_for(pair.message, files), files=tuple(files))


def memory_of(chat: ChatContent, number: int | None) -> Memory:
    """As that turn left it. Without it an agent would act on a blank state, so a corrupt one raises."""
    if number and (row := chat.one(_MEMORY, number=number)):
        return msgspec.json.decode(unseal(chat.key, turns.c.memory, row.memory, number=number), type=Memory)
    return Memory()
