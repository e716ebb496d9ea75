"""SQLAlchemy's statements as the driver takes them. Each is compiled once."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from sqlalchemy.dialects.postgresql.psycopg import dialect
from sqlalchemy.sql.compiler import SQLCompiler

from turnkeep.store.postgres_schema import IN_OWN_SCHEMA

Style = Literal["numeric_dollar", "format"]
"""Placeholders are $1 for the server, or %s for values that the driver has quoted."""

_dialect = lru_cache(dialect)


class Compiled:
    def __init__(self, statement: Any, style: Style, names: tuple[str, ...]) -> None:
        self._made: SQLCompiler = statement.compile(
            dialect=_dialect(paramstyle=style),
            column_keys=names,
            schema_translate_map=IN_OWN_SCHEMA,
            render_schema_translate=True,
        )
        binds = self._made.binds
        self._has_lists = any(bind.expanding for bind in binds.values())
        self._constants = {name: bind.effective_value for name, bind in binds.items() if not bind.required}

    def bound(self, values: Mapping[str, Any]) -> tuple[str, Sequence[Any]]:
        if self._has_lists:
            expanded = self._made.construct_expanded_state(values)
            return expanded.statement, expanded.positional_parameters
        every = {**self._constants, **values}
        return self._made.string, [every[name] for name in self._made.positiontup or ()]


compiled = lru_cache(500)(Compiled)
