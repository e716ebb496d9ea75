"""Turns result rows into the objects of `core/records.py`, by column name."""

import sys
from collections.abc import Callable
from operator import attrgetter
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Table, case

from turnkeep.core.records import ChatRow, MemberRow, PinRow, RequestRow, SubjectRow, TenantRow, TurnRow
from turnkeep.store import tables
from turnkeep.store.transaction import Row

Record = TypeVar("Record")


class Fields(Generic[Record]):
    """A table's columns, labelled so that a statement can select several tables', and the way back from a row.

    `content` says whether to select the sealed columns too, or on which condition.
    """

    def __init__(self, record: Callable[..., Record], table: Table, content: bool | ColumnElement[bool] = True) -> None:
        self._record = record
        selected: dict[str, ColumnElement[Any]] = {}
        for column in (each for each in table.c if each.name not in tables.STREAM_COLUMNS):
            if "context" not in column.info or content is True:
                selected[column.name] = column
            elif content is not False:
                selected[column.name] = case((content, column))
        self.columns = [column.label(f"{table.name}_{name}") for name, column in selected.items()]
        self._names = [sys.intern(f"{name}") for name in selected]  # a record finds an interned name at once
        self._values = attrgetter(*(column.name for column in self.columns))
        self._key = f"{table.name}_{table.primary_key.columns.keys()[0]}"

    def of(self, row: Row) -> Record:
        return self._record(**dict(zip(self._names, self._values(row), strict=True)))

    def maybe(self, row: Row | None) -> Record | None:
        """None if there is no row, or an outer join found nothing."""
        return None if row is None or getattr(row, self._key) is None else self.of(row)


TENANT = Fields(TenantRow, tables.tenants)
MEMBER = Fields(MemberRow, tables.members)
SUBJECT = Fields(SubjectRow, tables.subjects)
CHAT = Fields(ChatRow, tables.chats)
TURN = Fields(TurnRow, tables.turns)
TURN_FACTS = Fields(TurnRow, tables.turns, content=False)
REQUEST = Fields(RequestRow, tables.requests)
PIN = Fields(PinRow, tables.pins)
