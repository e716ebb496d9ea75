"""Runs constant statements straight on the driver, as SQLAlchemy compiled them. It halves their cost."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Boolean, Executable
from sqlalchemy.engine.interfaces import DBAPICursor

from turnkeep.store.transaction import Row, Tx


class _Prepared(NamedTuple):
    sql: str
    names: Sequence[str] | None
    """None for a driver that takes values by name."""
    constants: Mapping[str, Any]
    flags: Sequence[int]
    """The result columns that are booleans, which SQLite gives as numbers."""

    def bind(self, values: Mapping[str, Any]) -> Any:
        if self.names is None:
            return {**self.constants, **values}
        return [values[name] if name in values else self.constants[name] for name in self.names]


_seen: WeakKeyDictionary[Executable, dict[tuple[str, ...], _Prepared | None]] = WeakKeyDictionary()


class PreparedTx(Tx):
    def _prepared(self, statement: Any, values: Mapping[str, Any]) -> _Prepared | None:
        """None for a statement's first run, since one that was built for the occasion has no second."""
        if (forms := _seen.get(statement)) is None:
            _seen[statement] = {}
            return None
        if (given := (self.dialect, *values)) not in forms:
            compiled = statement.compile(dialect=self.connection.dialect, column_keys=list(values))
            constants = {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}
            columns = () if compiled.dialect.supports_native_boolean else statement.exported_columns
            flags = [at for at, column in enumerate(columns) if isinstance(column.type, Boolean)]
            prepared = _Prepared(compiled.string, compiled.positiontup, constants, flags)
            forms[given] = None if compiled.post_compile_params else prepared  # `IN` lists vary in length
        return forms[given]

    def _execute(self, sql: str, *rows: Any) -> DBAPICursor:
        cursor = self.connection.connection.cursor()
        try:
            cursor.executemany(sql, rows) if len(rows) > 1 else cursor.execute(sql, *rows)
        except BaseException as error:  # as SQLAlchemy does: it wraps the error, and drops connections that are lost
            self.connection._handle_dbapi_exception(error, sql, None, cursor, None)
        return cursor

    def control(self, sql: str) -> None:
        self._execute(sql)

    def run(self, statement: Executable, /, **values: Any) -> int:
        if prepared := self._prepared(statement, values):
            return self._execute(prepared.sql, prepared.bind(values)).rowcount
        return super().run(statement, **values)

    def run_each(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows and (prepared := self._prepared(statement, rows[0])):
            self._execute(prepared.sql, *map(prepared.bind, rows))
        else:
            super().run_each(statement, rows)

    def all(self, statement: Executable, /, **values: Any) -> Sequence[Row]:
        if not (prepared := self._prepared(statement, values)):
            return super().all(statement, **values)
        rows: Sequence[Any] = self._execute(prepared.sql, prepared.bind(values)).fetchall()
        if prepared.flags:
            rows = [list(row) for row in rows]
            for row in rows:
                for at in prepared.flags:
                    row[at] = None if row[at] is None else bool(row[at])
        return rows
