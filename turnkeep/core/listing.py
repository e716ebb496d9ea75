"""The order of a chat list: pinned first, then by last activity, then by ID."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from turnkeep.core.cursors import Id, Whole

Place = tuple[bool, int, str]
"""Pinned, last activity and chat ID. The greatest comes first."""
CheckedPlace = tuple[bool, Whole, Id]
Row = tuple[bool, int, str, int]
"""A place and its version."""


class Shelf(Struct, frozen=True, array_like=True):
    """The rows that every filter treats alike."""

    agent: str
    archived: bool
    own: bool


class Change(Struct, frozen=True, array_like=True):
    row: Row
    shelf: Shelf | None
    """None takes the chat off the list."""


class RowBatch(Struct, frozen=True, omit_defaults=True):
    changes: list[Change] = []
    begins: str | None = None
    """Opens a rebuild. The list is whole once it has seen both ends of one."""
    ends: str | None = None


class Query(Struct, frozen=True, omit_defaults=True):
    limit: int
    archived: bool = False
    agent: str | None = None
    own_only: bool = False
    before: Place | None = None


class Found(Struct, frozen=True):
    places: list[Place]
    whole: bool


class ListState(Struct):
    shelves: list[tuple[Shelf, list[Row]]] = []
    whole: bool = False
    rebuilds: list[str] = []


class Listing:
    """Rows sorted within each shelf, so that a page costs the same in any list."""

    def __init__(self, state: ListState) -> None:
        self._shelves = dict(state.shelves)
        self._whole, self._rebuilds = state.whole, state.rebuilds
        self._index: dict[str, tuple[Row, Shelf | None]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._shelves.values()))

    def state(self) -> ListState:
        shelves = [(shelf, rows) for shelf, rows in self._shelves.items() if rows]
        return ListState(shelves, self._whole, [] if self._whole else self._rebuilds)

    def apply(self, batch: RowBatch) -> None:
        if batch.changes and not self._index:  # built late: a run that only answers queries has no use for it
            self._index = {row[2]: (row, shelf) for shelf, rows in self._shelves.items() for row in rows}
        for change in batch.changes:
            self._put(change.row, change.shelf)
        if batch.begins:
            self._rebuilds = [*self._rebuilds[-99:], batch.begins]
        self._whole = self._whole or batch.ends in self._rebuilds

    def _put(self, row: Row, shelf: Shelf | None) -> None:
        if known := self._index.get(row[2]):
            old, old_shelf = known
            if old[3] > row[3]:
                return
            if old_shelf:
                rows = self._shelves[old_shelf]
                del rows[bisect_left(rows, old)]
        self._index[row[2]] = row, shelf
        if shelf:
            insort(self._shelves.setdefault(shelf, []), row)

    def page(self, query: Query) -> Found:
        fitting = (
            _descending(rows, query.before)
            for shelf, rows in self._shelves.items()
            if shelf.archived == query.archived
            and (shelf.own or not query.own_only)
            and (query.agent is None or shelf.agent.casefold() == query.agent.casefold())
        )
        return Found(list(islice(heapq.merge(*fitting, reverse=True), query.limit)), self._whole)


def _descending(rows: list[Row], before: Place | None) -> Iterator[Place]:
    end = len(rows) if before is None else bisect_left(rows, before, key=lambda row: row[:3])
    return (rows[at][:3] for at in range(end - 1, -1, -1))


def merged(own: Iterable[Place], of_teams: Iterable[Place], limit: int) -> list[tuple[Place, bool]]:
    """The first places of both pages, each once, and whether a team holds it."""
    places = dict.fromkeys(own, False) | dict.fromkeys(of_teams, True)
    return sorted(places.items(), reverse=True)[:limit]
