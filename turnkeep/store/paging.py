"""Reading a long result a part at a time, each part going on after the last key of the one before."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from sqlalchemy import Column, Executable, Select, tuple_

from turnkeep.core import cursors, limits
from turnkeep.core.views import Page
from turnkeep.store.transaction import Row

BATCH_ROWS = 25

Item = TypeVar("Item")
Query = Select[*tuple[Any, ...]]


class Source(Protocol):
    def all(self, query: Executable, /, **values: Any) -> Sequence[Row]: ...


def page(
    source: Source,
    query: Query | Sequence[Query],
    order: Sequence[Column[Any]],
    limit: int,
    cursor: str | None,
    view: Callable[[Row], Item],
    *,
    descending: bool = False,
) -> Page[Item]:
    """`order` must be unique. Several queries are merged, for where no one index has all rows in that order."""
    shapes = tuple(cursors.Whole if column.type.python_type is int else cursors.Name for column in order)
    is_single = len(order) == 1
    last = cursors.decode(cursor, shapes[0] if is_single else tuple[shapes])  # type: ignore[valid-type]
    keys = [column.label(f"page_key_{column.name}") for column in order]
    position = order[0] if is_single else tuple_(*order)
    following: list[Any] = [] if last is None else [position < last if descending else position > last]
    sorting = [column.desc() if descending else column for column in order]

    def key_of(row: Row) -> tuple[Any, ...]:
        return tuple(getattr(row, key.name) for key in keys)

    rows: list[Row] = []
    for each in query if isinstance(query, Sequence) else [query]:
        rows += source.all(
            each.add_columns(*keys).where(*following).order_by(*sorting).limit(limits.page_size(limit) + 1)
        )
    rows.sort(key=key_of, reverse=descending)
    end = key_of(rows[limit - 1]) if len(rows) > limit else None
    return Page([view(row) for row in rows[:limit]], (end and cursors.encode(end[0] if is_single else end)) or None)


def batch_after(source: Source, query: Query, after: str) -> Sequence[Row]:
    """For background work: the next rows in the order of their first column, which is an ID."""
    first = query.selected_columns[0]
    return source.all(query.where(first > after).order_by(first).limit(BATCH_ROWS))
