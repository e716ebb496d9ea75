"""A table or a column that purging, sealing or an export would miss is noticed here."""

from typing import get_args, get_type_hints

from sqlalchemy import LargeBinary

from turnkeep.core import records
from turnkeep.core.privacy import Exported
from turnkeep.store import content, tables
from turnkeep.store.tables import OF_CHATS

ALL = tables.metadata.sorted_tables


def test_every_table_that_names_a_chat_goes_with_it_but_for_those_that_must_outlast_it():
    outlasting = {table.name for table in ALL if "chat_id" in table.c and table not in OF_CHATS}
    assert outlasting == {"audit", "turn_ids", "list_rows", "follow_ups"}


def test_every_binary_column_is_sealed_but_for_hashes_and_keys():
    binary = {str(column) for table in ALL for column in table.c if isinstance(column.type, LargeBinary)}
    sealed = {str(column) for table in ALL for column in content.sealed_columns(table)}
    assert binary - sealed == {"keys.wrapped", "tokens.hash", "subjects.tag", "commands.fingerprint"}


def test_sealed_content_is_exported_unless_it_repeats_other_rows():
    left_out = {table.name for table in OF_CHATS if content.sealed_columns(table) and not OF_CHATS[table].exported_as}
    assert left_out == {"chunks", "payloads", "search_filters"}
    kinds = {declared.exported_as for declared in OF_CHATS.values()} - {None}
    assert kinds <= set(get_args(get_type_hints(Exported)["kind"]))


def test_each_declaration_names_columns_that_its_table_has():
    for table, declared in OF_CHATS.items():
        assert {declared.chat, declared.age or declared.chat} <= set(table.c.keys())
        assert declared.lasts != "turn" or "number" in table.c
        assert declared.lasts == "turn" or declared.forked == "never"
        assert declared.lasts != "oldest_turn" or declared.age
        assert declared.lasts != "log" or table is tables.log  # the sweep knows only this one
        for column in content.sealed_columns(table):
            assert content.context_of(column, **dict.fromkeys(table.c.keys(), 1))


def test_each_record_has_the_columns_of_its_table():
    for name in ("tenant", "member", "subject", "chat", "turn", "request", "pin"):
        record, table = getattr(records, f"{name.title()}Row"), getattr(tables, f"{name}s")
        assert set(record.__struct_fields__) == set(table.c.keys()) - set(tables.STREAM_COLUMNS)
