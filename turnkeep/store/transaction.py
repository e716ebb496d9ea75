"""What a store function works with: one connection, one moment, and the keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Connection, Executable, Table, bindparam, select, update
from sqlalchemy.dialects import postgresql, sqlite

from turnkeep.codecs.envelope import Key, new_material
from turnkeep.codecs.keyring import KeyRecord, Keyring
from turnkeep.store import tables
from turnkeep.store.corruption import left_out_if_corrupt

Row = Sequence[Any]
Work = TypeVar("Work", bound=Callable[..., Any])
BRIEF: set[Callable[..., Any]] = set()

_KEY_COLUMNS = tables.keys.c.id, tables.keys.c.parent_id, tables.keys.c.wrapped
_KEY = select(*_KEY_COLUMNS).where(tables.keys.c.id == bindparam("id"))
_KEYS = select(*_KEY_COLUMNS).where(tables.keys.c.id.in_(bindparam("ids", expanding=True)))


@cache
def _insert(dialect: str, table: Table, unique: tuple[str, ...] | None, replace: tuple[str, ...]) -> Executable:
    statement = (sqlite if dialect == "sqlite" else postgresql).insert(table)
    if unique is None:
        return statement  # type: ignore[no-any-return]
    if not replace:
        return statement.on_conflict_do_nothing()  # type: ignore[no-any-return]
    values = {column: statement.excluded[column] for column in replace}
    return statement.on_conflict_do_update(index_elements=unique, set_=values)  # type: ignore[no-any-return]


def brief(work: Work) -> Work:
    """Marks a store function whose time is small and bounded, so that it may run on the event loop."""
    BRIEF.add(work)
    return work


class Tx:
    def __init__(self, connection: Connection, keyring: Keyring, now: int) -> None:
        self.connection, self.keyring, self.now = connection, keyring, now
        self.dialect = connection.dialect.name
        self.topics: set[str] = set()
        """Whoever watches one of these is woken after the commit."""

    def control(self, sql: str) -> None:
        """Begin or commit."""
        self.connection.exec_driver_sql(sql)

    def run(self, statement: Executable, /, **values: Any) -> int:
        """Returns the number of rows that changed."""
        return self.connection.execute(statement, values, execution_options={"preserve_rowcount": True}).rowcount

    def run_each(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def all(self, statement: Executable, /, **values: Any) -> Sequence[Row]:
        return self.connection.execute(statement, values).all()

    def one(self, statement: Executable, /, **values: Any) -> Row | None:
        rows = self.all(statement, **values)
        return rows[0] if rows else None

    def scalar(self, statement: Executable, /, **values: Any) -> Any:
        row = self.one(statement, **values)
        return row[0] if row else None

    def lock(self, statement: Executable, /, **values: Any) -> None:
        """Take row locks. A SQLite write holds the whole database already."""
        if self.dialect != "sqlite":
            self.all(statement, **values)

    def insert(self, table: Table, row: Struct | None = None, /, **values: Any) -> None:
        self.run(_insert(self.dialect, table, None, ()), **(asdict(row) if row else values))

    def insert_new(self, table: Table, row: Struct | None = None, /, **values: Any) -> bool:
        """Insert unless it would break a unique key, and say whether it did."""
        return self.run(_insert(self.dialect, table, (), ()), **(asdict(row) if row else values)) == 1

    def put(
        self,
        table: Table,
        rows: Sequence[Mapping[str, Any]],
        *,
        replace: tuple[str, ...] = (),
        unique: tuple[str, ...] | None = None,
    ) -> None:
        """Insert rows. Where one is there already, set only the columns in `replace`."""
        self.run_each(_insert(self.dialect, table, unique or tuple(table.primary_key.columns.keys()), replace), rows)

    def key_record(self, key_id: str) -> KeyRecord | None:
        row = self.one(_KEY, id=key_id)
        return KeyRecord(*row) if row else None

    @brief
    def key(self, key_id: str) -> Key:
        return self.keyring.key(key_id, self.key_record)

    def keys(self, key_ids: Iterable[str]) -> dict[str, Key]:
        """Those of the keys that are alive, in one statement at most."""
        found = {key_id: self.keyring.cached(key_id) for key_id in key_ids}
        if missing := [key_id for key_id, key in found.items() if key is None]:
            records = {row[0]: KeyRecord(*row) for row in self.all(_KEYS, ids=missing) if row[2] is not None}
            for key_id in list(records):
                with left_out_if_corrupt(key_id):
                    found[key_id] = self.keyring.key(
                        key_id, lambda wanted: records.pop(wanted, None) or self.key_record(wanted)
                    )
        return {key_id: key for key_id, key in found.items() if key}

    def create_key(self, key_id: str, kind: str, tenant_id: str | None, parent_id: str | None) -> Key | None:
        """A new key, or None if the ID is taken. It stays out of the cache, since the commit may yet fail."""
        material = new_material()
        wrapped = self.keyring.wrap(key_id, material, parent_id, self.key_record)
        row = {"id": key_id, "kind": kind, "tenant_id": tenant_id, "parent_id": parent_id, "created_at": self.now}
        return Key(key_id, material) if self.insert_new(tables.keys, **row, wrapped=wrapped) else None


class UpdateFrom:
    """An UPDATE that takes some columns' values from a row object."""

    def __init__(self, table: Table, columns: Sequence[str], *where: ColumnElement[bool]) -> None:
        self._names = {f"new_{column}": column for column in columns}
        self._statement = update(table).where(*where).values({c: bindparam(name) for name, c in self._names.items()})

    def run(self, tx: Tx, row: Struct, /, **where: Any) -> None:
        tx.run(self._statement, **where, **{name: getattr(row, column) for name, column in self._names.items()})
