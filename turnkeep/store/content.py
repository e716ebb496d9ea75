"""Reading, sealing and copying a chat's rows by what `tables.py` declares, so that no table or column is forgotten."""

import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Column, ColumnElement, Executable, Select, Table, bindparam, exists, select

from turnkeep.codecs.envelope import Key
from turnkeep.core.records import Content
from turnkeep.core.refusals import Corrupt
from turnkeep.core.retention import Retention
from turnkeep.store.tables import OF_CHATS, turns
from turnkeep.store.transaction import Row, Tx

logger = logging.getLogger("turnkeep")

Record = TypeVar("Record", bound=Struct)


def lasting(*lifetimes: str) -> list[Table]:
    """The tables whose rows last as long as one of these: see `OfChat.lasts`."""
    return [table for table, declared in OF_CHATS.items() if declared.lasts in lifetimes]


def chat_column(table: Table) -> Column[Any]:
    return table.c[OF_CHATS[table].chat]


def kept(table: Table, *columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    """Selects one chat's rows, less those that are past retention. Run it with `ChatContent`."""
    declared = OF_CHATS[table]
    query = select(*(columns or table.c)).select_from(table).where(chat_column(table) == bindparam("chat"))
    oldest: ColumnElement[int] = bindparam("oldest_log" if declared.lasts == "log" else "oldest")
    if declared.age:
        return query.where(table.c[declared.age] >= oldest)
    if declared.lasts == "turn":
        its_turn = turns.c.chat_id == table.c.chat_id, turns.c.number == table.c.number
        with_log = [turns.c.created_at >= bindparam("oldest_log")] if declared.has_tools else []
        return query.where(exists().where(*its_turn, turns.c.created_at >= oldest, *with_log))
    return query


class ChatContent:
    """One chat's rows as retention leaves them."""

    def __init__(self, tx: Tx, chat_id: str, retention: Retention) -> None:
        self.tx, self.chat_id, self.retention = tx, chat_id, retention
        self._values = {"chat": chat_id, "oldest": retention.oldest, "oldest_log": retention.oldest_log}

    @property
    def key(self) -> Key:
        return self.tx.key(self.chat_id)

    def all(self, query: Executable, /, **values: Any) -> Sequence[Row]:
        return self.tx.all(query, **self._values, **values)

    def one(self, query: Executable, /, **values: Any) -> Row | None:
        return self.tx.one(query, **self._values, **values)


@cache
def sealed_columns(table: Table) -> list[Column[Any]]:
    return [column for column in table.c if "context" in column.info]


def context_of(column: Column[Any], /, **row: Any) -> str:
    return str(column.info["context"]).format_map(row)


def seal(key: Key, column: Column[Any], plain: bytes | str, /, **row: Any) -> bytes:
    """`row` has the columns that the context names."""
    return key.seal(plain.encode() if isinstance(plain, str) else plain, context_of(column, **row))


def unseal(key: Key, column: Column[Any], sealed: bytes, /, **row: Any) -> bytes:
    return key.open(sealed, context_of(column, **row))


def sealed_values(key: Key, table: Table, values: Mapping[str, Any], /, **row: Any) -> dict[str, Any]:
    """The values of a row, or of an update to `row`, with the text in sealed columns sealed."""
    texts = (column for column in sealed_columns(table) if isinstance(values.get(column.name), str))
    return {**values, **{each.name: seal(key, each, values[each.name], **{**row, **values}) for each in texts}}


def opened(key: Key, table: Table, record: Record) -> Record:
    """A copy with its sealed columns as text. One that is corrupt stays as bytes."""
    row, texts = asdict(record), {}
    for column in sealed_columns(table):
        if isinstance(sealed := row.get(column.name), bytes):
            with suppress(Corrupt):
                texts[column.name] = unseal(key, column, sealed, **row).decode()
    return replace(record, **texts)


def text_or_none(key: Key | None, column: Column[Any], value: Content | None, /, **row: Any) -> str | None:
    """For what a chat can do without, such as its title: a corrupt value is left out, and operators are told."""
    if key and isinstance(value, bytes):
        with left_out_if_corrupt(key.id):
            return unseal(key, column, value, **row).decode()
    return value if isinstance(value, str) else None


@contextmanager
def left_out_if_corrupt(chat_id: str) -> Iterator[None]:
    try:
        yield
    except Corrupt as corrupt:
        logger.warning("Part of chat %s is left out. %s", chat_id, str(corrupt))


def insert_copy(tx: Tx, table: Table, row: Mapping[str, Any], /, **changes: Any) -> None:
    """Insert a stored row again in another chat or under another number, sealed for its new place."""
    new = {**row, **changes}
    if table.primary_key.columns.keys() == ["id"]:
        new["id"] = str(uuid.uuid4())
    for column in sealed_columns(table):
        if new[column.name] is not None:
            new[column.name] = b""  # a value that is corrupt stays so
            with suppress(Corrupt):
                plain = unseal(tx.key(row["chat_id"]), column, row[column.name], **row)
                new[column.name] = seal(tx.key(new["chat_id"]), column, plain, **new)
    tx.insert(table, **new)
