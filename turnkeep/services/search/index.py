"""The index: for each run of up to 20 turns, a filter that is sealed under their chat's key.

The sweep builds it, so a turn does not wait for it. It only rules turns out: a search reads those that it does not
cover yet. So whoever deletes turns deletes the filters that cover them, and nothing else needs to know of it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import bindparam, func, select, update

from turnkeep.codecs.envelope import Key
from turnkeep.core.search import filters
from turnkeep.store import content, paging
from turnkeep.store.database import Store
from turnkeep.store.tables import chats, search_filters, turns
from turnkeep.store.transaction import Row, Tx

FILTER_TURNS = 20
_FULL_BYTES = 8192
"""A larger filter is of so much text that it is not built again for the sake of one more turn."""

IN_RANGE = (
    turns.c.chat_id == bindparam("chat"),
    turns.c.number > bindparam("follows"),
    turns.c.number <= bindparam("through"),
)
_BEHIND = select(chats.c.id, chats.c.version, chats.c.turns, chats.c.current).where(
    chats.c.indexed_version != chats.c.version, chats.c.status == "live"
)
_COVERED = (
    select(search_filters.c.follows, search_filters.c.through, func.length(search_filters.c.terms).label("size"))
    .where(search_filters.c.chat_id == bindparam("chat"))
    .order_by(search_filters.c.follows)
)
_TURNS = (
    select(turns.c.number, turns.c.created_at, turns.c.message, turns.c.answer)
    .where(*IN_RANGE)
    .order_by(turns.c.number)
    .limit(FILTER_TURNS)
)
_COUNT = select(func.count()).where(*IN_RANGE)
_NOTE = (
    update(chats)
    .where(chats.c.id == bindparam("chat"), chats.c.status == "live")
    .values(indexed_version=bindparam("seen"))
)
_NOTE_IF_UNCHANGED = _NOTE.where(chats.c.version == bindparam("seen"))


class _Built(Struct):
    chat_id: str
    version: int
    filters: list[tuple[dict[str, Any], int]]
    """Each row, with the number of turns in it."""


def texts_of(key: Key, turn: Row) -> list[str | None]:
    return [
        content.text_or_none(key, turns.c.message, turn.message, number=turn.number),
        content.text_or_none(key, turns.c.answer, turn.answer, number=turn.number),
    ]


async def build_batch(store: Store, after: str) -> str | None:
    """Bring the next chats' filters up to date. Returns the ID to go on after, or None if none was behind."""
    if not (built := await store.read(_build, after)):
        return None
    await store.write(_save, built)
    return built[-1].chat_id


def _build(tx: Tx, after: str) -> list[_Built]:
    behind = paging.batch_after(tx, _BEHIND, after)
    keys = tx.keys(chat.id for chat in behind)
    return [_Built(chat.id, chat.version, list(_missing(tx, keys.get(chat.id), chat))) for chat in behind]


def _gaps(covered: Sequence[Row], ended: int) -> Iterator[tuple[int, int]]:
    """The last filter takes in new turns until it is full."""
    if covered and (last := covered[-1]).through < min(ended, last.follows + FILTER_TURNS) and last.size < _FULL_BYTES:
        covered = covered[:-1]
    reached = 0
    for each in covered:
        yield reached, each.follows
        reached = max(reached, each.through)
    yield reached, ended


def _missing(tx: Tx, key: Key | None, chat: Row) -> Iterator[tuple[dict[str, Any], int]]:
    """They cover turns of any age and in all versions, so neither a hold nor a switch outdates one."""
    ended = chat.current - 1 if chat.current else chat.turns
    for follows, end in _gaps(tx.all(_COVERED, chat=chat.id), ended):
        while key and follows < end:
            rows = tx.all(_TURNS, chat=chat.id, follows=follows, through=end)
            through = rows[-1].number if len(rows) == FILTER_TURNS else end
            place = {"chat_id": chat.id, "follows": follows, "through": through}
            terms = filters.of_texts(text for row in rows for text in texts_of(key, row) if text)
            sealed = content.seal(key, search_filters.c.terms, terms, **place)
            oldest_at = min((row.created_at for row in rows), default=0)
            yield place | {"oldest_at": oldest_at, "terms": sealed}, len(rows)
            follows = through


def _save(tx: Tx, built: Sequence[_Built]) -> None:
    """Noting the version locks the chat. If that has changed, a filter stands unless one of its turns has gone."""
    for chat in built:
        is_unchanged = tx.run(_NOTE_IF_UNCHANGED, chat=chat.chat_id, seen=chat.version)
        if is_unchanged or tx.run(_NOTE, chat=chat.chat_id, seen=chat.version):
            whole = [
                row
                for row, count in chat.filters
                if is_unchanged
                or count == tx.scalar(_COUNT, chat=chat.chat_id, follows=row["follows"], through=row["through"])
            ]
            tx.put(search_filters, whole, replace=("through", "oldest_at", "terms"))
