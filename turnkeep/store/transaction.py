"""What a service function works with: one connection, one moment, the keys, and a buffer of writes.

A write whose result nobody needs is deferred. Deferred writes are sent together, in order: with the commit, or before
the next statement that is not deferred, which therefore sees them.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import sqlalchemy
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, Executable, Table, bindparam, delete, select, update
from sqlalchemy.dialects import postgresql, sqlite

from turnkeep.codecs.envelope import Key, new_material
from turnkeep.codecs.keyring import KeyRecord, Keyring
from turnkeep.core.refusals import Corrupt
from turnkeep.store import tables

Row = sqlalchemy.Row[*tuple[Any, ...]]
Deferred = tuple[Executable, Sequence[Mapping[str, Any]]]
"""A statement, and its values for each time that it runs."""
Work = TypeVar("Work", bound=Callable[..., Any])

ON_LOOP: set[Callable[..., Any]] = set()
OPTIMISTIC: set[Callable[..., Any]] = set()

_KEY_COLUMNS = tables.keys.c.id, tables.keys.c.parent_id, tables.keys.c.wrapped
_KEY = select(*_KEY_COLUMNS).where(tables.keys.c.id == bindparam("id"))
_KEYS = select(*_KEY_COLUMNS).where(tables.keys.c.id.in_(bindparam("ids", expanding=True)))


def runs_on_loop(work: Work) -> Work:
    """Marks a function whose time is small and bounded, so that it may run on the event loop and not in a thread."""
    ON_LOOP.add(work)
    return work


def optimistic(work: Work) -> Work:
    """Marks a function that reads without locks, then defers its writes: on PostgreSQL they take one round trip.

    Its writes must break a constraint if what it read has changed. It is then run again, inside a transaction.
    """
    OPTIMISTIC.add(work)
    return runs_on_loop(work)


@cache
def _insert(dialect: str, table: Table, unique: tuple[str, ...] | None, replace: tuple[str, ...]) -> Executable:
    statement: Any = (sqlite if dialect == "sqlite" else postgresql).insert(table).inline()
    if replace:
        values = {column: statement.excluded[column] for column in replace}
        statement = statement.on_conflict_do_update(index_elements=unique, set_=values)
    elif unique is not None:
        statement = statement.on_conflict_do_nothing()
    return statement  # type: ignore[no-any-return]


@cache
def _update(table: Table, where: tuple[str, ...], changed: tuple[str, ...]) -> Executable:
    matching = (table.c[column] == bindparam(f"old_{column}") for column in where)
    return update(table).where(*matching).values({column: bindparam(f"new_{column}") for column in changed})


@cache
def _delete(table: Table, where: tuple[str, ...]) -> Executable:
    return delete(table).where(*(table.c[column] == bindparam(column) for column in where))


def prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """In an UPDATE, SQLAlchemy reserves the columns' own names."""
    return {f"{prefix}_{name}": value for name, value in values.items()}


class Tx:
    def __init__(self, connection: Connection, keyring: Keyring, now: int) -> None:
        self.connection, self.keyring, self.now = connection, keyring, now
        self.dialect = connection.dialect.name
        self.in_transaction = False
        self.topics: set[str] = set()
        """Whoever watches one of these is woken after the commit."""
        self.after_commit: list[Deferred] = []
        """On PostgreSQL: statements that follow the commit, in its round trip."""
        self._deferred: list[Deferred] = []
        self._keys: dict[str, Key] = {}

    # The transaction

    def begin(self) -> None:
        if not self.in_transaction:
            self.connection.exec_driver_sql(self.connection.info["begin"])
            self.in_transaction = True

    def flush(self) -> None:
        if self._deferred:
            self.begin()
            deferred, self._deferred = self._deferred, []
            self._send(deferred)

    def commit(self) -> None:
        self.flush()
        if self.in_transaction:
            self.connection.exec_driver_sql("COMMIT")

    def _send(self, deferred: Sequence[Deferred]) -> None:
        for statement, rows in deferred:
            self.connection.execute(statement, rows)

    # Statements that run at once

    def all(self, statement: Executable, /, **values: Any) -> Sequence[Row]:
        self.flush()
        return self.connection.execute(statement, values).all()

    def one(self, statement: Executable, /, **values: Any) -> Row | None:
        return next(iter(self.all(statement, **values)), None)

    def scalars(self, statement: Executable, /, **values: Any) -> list[Any]:
        """The first column of each row."""
        return [value for value, *_ in self.all(statement, **values)]

    def scalar(self, statement: Executable, /, **values: Any) -> Any:
        return next(iter(self.scalars(statement, **values)), None)

    def lock(self, statement: Executable, /, **values: Any) -> None:
        """Take row locks until the commit. A SQLite write holds the whole database already."""
        self.begin()
        if self.dialect != "sqlite":
            self.all(statement, **values)

    def run(self, statement: Executable, /, **values: Any) -> int:
        """Returns the number of rows that changed."""
        self.begin()
        self.flush()
        return self.connection.execute(statement, values, execution_options={"preserve_rowcount": True}).rowcount

    def insert_new(self, table: Table, row: Struct | None = None, /, **values: Any) -> bool:
        """Insert unless it would break a unique key, and say whether it did."""
        return self.run(_insert(self.dialect, table, (), ()), **(asdict(row) if row else values)) == 1

    # Deferred writes

    def defer(self, statement: Executable, /, **values: Any) -> None:
        self.defer_each(statement, [values])

    def defer_each(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._deferred.append((statement, rows))

    def insert(self, table: Table, /, **values: Any) -> None:
        self.defer(_insert(self.dialect, table, None, ()), **values)

    def put(
        self,
        table: Table,
        rows: Sequence[Mapping[str, Any]],
        *,
        replace: tuple[str, ...] = (),
        unique: tuple[str, ...] | None = None,
    ) -> None:
        """Insert rows. Where one is there already, set only the columns in `replace`."""
        self.defer_each(_insert(self.dialect, table, unique or tuple(table.primary_key.columns.keys()), replace), rows)

    def update(self, table: Table, changes: Mapping[str, Any], /, **where: Any) -> None:
        self.defer(_update(table, tuple(where), tuple(changes)), **prefixed("old", where), **prefixed("new", changes))

    def delete(self, table: Table, /, **where: Any) -> None:
        self.defer(_delete(table, tuple(where)), **where)

    # Keys

    def key_record(self, key_id: str) -> KeyRecord | None:
        row = self.one(_KEY, id=key_id)
        return KeyRecord(**row._asdict()) if row else None

    @runs_on_loop
    def key(self, key_id: str) -> Key:
        if key_id not in self._keys:
            self._keys[key_id] = self.keyring.key(key_id, self.key_record)
        return self._keys[key_id]

    def keys(self, key_ids: Iterable[str]) -> dict[str, Key]:
        """Those of the keys that are alive and open, in one statement at most."""
        found = {key_id: self.keyring.cached(key_id) for key_id in key_ids}
        if missing := [key_id for key_id, key in found.items() if key is None]:
            alive = {
                row.id: KeyRecord(**row._asdict()) for row in self.all(_KEYS, ids=missing) if row.wrapped is not None
            }
            for key_id in list(alive):
                try:
                    found[key_id] = self.keyring.key(
                        key_id, lambda each: alive.pop(each, None) or self.key_record(each)
                    )
                except Corrupt as corrupt:
                    logging.getLogger("turnkeep").warning("Part of chat %s is left out. %s", key_id, str(corrupt))
        return {key_id: key for key_id, key in found.items() if key}

    def create_key(self, key_id: str, kind: str, tenant_id: str | None, parent_id: str | None) -> Key | None:
        """A new key, or None if the ID is taken. It stays out of the cache, since the commit may yet fail."""
        material = new_material()
        wrapped = self.keyring.wrap(key_id, material, parent_id, self.key_record)
        row = {"id": key_id, "kind": kind, "tenant_id": tenant_id, "parent_id": parent_id, "created_at": self.now}
        return Key(key_id, material) if self.insert_new(tables.keys, **row, wrapped=wrapped) else None
