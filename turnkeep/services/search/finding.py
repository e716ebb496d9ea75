"""A search walks a person's chats from the newest, and reads only the turns that no filter rules out."""

import logging
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, select, tuple_, union

from turnkeep.codecs.envelope import Key
from turnkeep.core import access, cursors
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.refusals import Corrupt
from turnkeep.core.search.filters import Probe
from turnkeep.core.search.words import Query
from turnkeep.core.views import Page, SearchRow
from turnkeep.services.access import audit
from turnkeep.services.access.context import is_held, load_access
from turnkeep.services.lists import listed, teams
from turnkeep.services.search import index
from turnkeep.services.turns import paths
from turnkeep.store import content, merging, paging
from turnkeep.store.merging import Place
from turnkeep.store.tables import chats, keys, search_filters, shares, turns
from turnkeep.store.transaction import Row, Tx, optimistic

logger = logging.getLogger("turnkeep")

_MOST_CHATS = 1000
"""For one statement."""

_TITLE, _TERMS = chats.c.title, search_filters.c.terms
_SHARED = select(shares.c.chat_id).where(shares.c.grantee_id == teams.PERSON)


def _newest(which: ColumnElement[bool]) -> paging.Query:
    place = chats.c.activity_at, chats.c.id
    return (
        select(chats.c.activity_at.label("at"), chats.c.id)
        .where(which, chats.c.status == "live", chats.c.trigger.is_(None), tuple_(*place) < merging.BEFORE)
        .order_by(*(column.desc() for column in place))
        .limit(merging.COUNT)
    )


@cache
def _with_filters(dialect: str) -> paging.Query:
    sources = _newest(chats.c.owner_id == teams.PERSON), _newest(chats.c.id.in_(_SHARED)), teams.newest_chats(dialect)
    places = union(*(select(each.subquery()) for each in sources)).subquery()
    first = select(places).order_by(places.c.at.desc(), places.c.id.desc()).limit(merging.COUNT).subquery()
    return (
        select(first.c.id, first.c.at, chats.c.turns, _TITLE, keys.c.parent_id, keys.c.wrapped)
        .add_columns(search_filters.c.follows, search_filters.c.through, _TERMS)
        .select_from(first.join(chats, chats.c.id == first.c.id).join(keys, keys.c.id == first.c.id))
        .outerjoin(search_filters, search_filters.c.chat_id == first.c.id)
    )


_IS_HELD = select(is_held()).where(chats.c.id == bindparam("chat")).scalar_subquery()
_TURNS = (
    select(turns.c.id, turns.c.number, turns.c.message, turns.c.answer)
    .where(*index.IN_RANGE, paths.IS_CHOSEN, (turns.c.created_at >= bindparam("oldest")) | _IS_HELD)
    .order_by(turns.c.number.desc())
)


class _Stored(NamedTuple):
    """A row of `_with_filters`. Its fields are read several times as fast as a result row's."""

    id: str
    activity_at: int
    turns: int
    title: bytes | None
    parent_id: str | None
    wrapped: bytes | None
    follows: int
    through: int
    terms: bytes | None


class _Match(NamedTuple):
    place: Place
    turn_id: str | None
    snippet: str


@optimistic
def authorize(tx: Tx, actor: Actor) -> None:
    """The record names no chat: those that one search found have a word in common."""
    audit.record(tx, load_access(tx, actor).require(access.SEARCH), "search")


def page(tx: Tx, actor: Actor, query: Query, limit: int, before: Place | None) -> Page[SearchRow]:
    context = load_access(tx, actor).require(access.SEARCH)
    matches = _Search(tx, context, query).matches(before or merging.START, 2 * limit)
    found: list[tuple[Place, SearchRow]] = []
    # One row more than a page tells whether another page follows.
    while some := list(islice(matches, limit + 1 - len(found))):
        found += _shown(tx, context, query, some)
    return Page([row for _, row in found[:limit]], cursors.encode(found[limit - 1][0]) if len(found) > limit else None)


def _shown(tx: Tx, context: AccessContext, query: Query, matches: Sequence[_Match]) -> list[tuple[Place, SearchRow]]:
    """The list has the last word on what the caller may see, and on whether a title has expired."""
    visible, shown = listed.visible(tx, context, [chat_id for (_, chat_id), _, _ in matches]), []
    for place, turn_id, snippet in matches:
        _, chat_id = place
        if (chat := visible.get(chat_id)) and not chat.removed and (turn_id or query.snippet(chat.row.title)):
            row = SearchRow(
                chat_id=chat_id,
                turn_id=turn_id,
                title=chat.row.title,
                snippet=snippet,
                agent=chat.row.agent,
                last_activity=chat.row.last_activity,
                archived=chat.row.archived,
                shared_with_you=chat.row.shared_with_you,
            )
            shown.append((place, row))
    return shown


class _Search:
    def __init__(self, tx: Tx, context: AccessContext, query: Query) -> None:
        self._tx, self._context, self._query, self._probe = tx, context, query, Probe(query)

    def matches(self, before: Place, count: int) -> Iterator[_Match]:
        """It begins with few chats, which are enough for a common word."""
        query = _with_filters(self._tx.dialect)
        while True:
            found = self._tx.all(query, person=self._context.caller.id, **merging.values(before, count))
            rows = list(map(_Stored._make, found))
            parents = self._tx.keys({row.parent_id for row in rows if row.parent_id})
            place_of = attrgetter("activity_at", "id")
            for before, its_rows in groupby(sorted(rows, key=place_of, reverse=True), place_of):
                try:
                    if match := self._match_in(before, list(its_rows), parents):
                        yield match
                except Corrupt as corrupt:
                    logger.warning("Chat %s is left out of a search. %s", before[1], str(corrupt))
            if len(rows) < count:
                return
            count = min(4 * count, _MOST_CHATS)

    def _key(self, chat: _Stored, parents: dict[str, Key]) -> Key | None:
        """It stays out of the cache, from which thousands would push the keys of running turns."""
        if chat.wrapped and (parent := parents.get(chat.parent_id or "")):
            return parent.child(chat.id, chat.wrapped)
        return self._tx.keys([chat.id]).get(chat.id)

    def _match_in(self, place: Place, rows: list[_Stored], parents: dict[str, Key]) -> _Match | None:
        chat = rows[0]
        if (key := self._key(chat, parents)) is None:
            return None
        for follows, through in self._ranges(key, chat.turns, rows):
            for turn in self._newest_first(chat.id, follows, through):
                if snippet := self._query.snippet(*index.texts_of(key, turn)):
                    return _Match(place, turn.id, snippet)
        in_title = chat.title and self._query.snippet(content.unseal(key, _TITLE, chat.title).decode())
        return _Match(place, None, in_title) if in_title else None

    def _ranges(self, key: Key, last: int, rows: list[_Stored]) -> list[tuple[int, int]]:
        """The numbers that no filter rules out, newest first."""
        ruled_out = [(row.follows, row.through) for row in rows if row.terms and self._rules_out(key, row)]
        if ruled_out == [(0, last)]:
            return []
        ranges, reached = [], 0
        for follows, through in (*sorted(ruled_out), (last, last)):
            if follows > reached:
                ranges.append((reached, follows))
            reached = max(reached, through)
        return ranges[::-1]

    def _rules_out(self, key: Key, row: _Stored) -> bool:
        try:
            terms = content.unseal(key, _TERMS, row.terms or b"", follows=row.follows, through=row.through)
        except Corrupt:
            return False
        return not self._probe.may_match(terms)

    def _newest_first(self, chat_id: str, follows: int, through: int) -> Iterator[Row]:
        oldest = self._context.retention.oldest
        for end in range(through, follows, -index.FILTER_TURNS):
            start = max(follows, end - index.FILTER_TURNS)
            yield from self._tx.all(_TURNS, chat=chat_id, follows=start, through=end, oldest=oldest)
