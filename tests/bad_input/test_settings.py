"""Settings as people type them work like clean ones, or say what is wrong."""

import os
from dataclasses import replace

import pytest

from tests.system import environment
from turnkeep import Chats, Misconfigured, Settings
from turnkeep.store.schema import migrate


@pytest.fixture
def tenants_with(monkeypatch):
    async def connect(settings, **typed):
        variables = {name: value for name, value in (environment(settings) | typed).items() if value is not None}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", variables)
            found = Settings.from_env()
        assert (found.task_queue, found.temporal) == (settings.task_queue, settings.temporal)
        async with Chats.connect(found) as chats:
            return await chats.tenants()

    return connect


async def test_spaces_quotes_and_line_ends_around_values_do_not_count(system, acme, tenants_with):
    for shape in (" {} ", "{}\r\n", '"{}"', "'{}'", ' "{}"\r', "\ufeff{}"):
        typed = {name: shape.format(value) for name, value in environment(system.settings).items()}
        assert acme.name in await tenants_with(system.settings, **typed, TURNKEEP_TIMEOUT=shape.format(20))


async def test_each_spelling_of_a_database_url_leads_to_the_same_database(system, acme, tenants_with):
    scheme, rest = system.settings.database_url.split(":", 1)
    spellings = {"sqlite": "SQLite sqlite3 sqlite+aiosqlite", "postgresql": "postgres POSTGRESQL postgresql+asyncpg"}
    for spelling in spellings[scheme].split():
        assert acme.name in await tenants_with(system.settings, TURNKEEP_DATABASE_URL=f"{spelling}:{rest}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_key_file_from_any_editor_is_read(sqlite_system, tenants_with, tmp_path, encoding):
    acme, file = await sqlite_system.tenant(), tmp_path / "root key.txt"
    file.write_bytes(f' "{sqlite_system.settings.root_key}"\r\n\r\n'.encode(encoding))
    typed = {"TURNKEEP_ROOT_KEY": None, "TURNKEEP_ROOT_KEY_FILE": str(file)}
    assert acme.name in await tenants_with(sqlite_system.settings, **typed)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("TURNKEEP_DATABASE_URL", "turnkeep.db", "must be sqlite:///PATH"),
        ("TURNKEEP_DATABASE_URL", "sqlite://data/turnkeep.db", "must be sqlite:///PATH"),
        ("TURNKEEP_DATABASE_URL", "sqlite:///:memory:", "must be sqlite:///PATH"),
        ("TURNKEEP_DATABASE_URL", "mysql://kim:hunter2@127.0.0.1/chats", "must be sqlite:///PATH"),
        ("TURNKEEP_DATABASE_URL", "postgresql://kim:hunter2@127.0.0.1:port/chats", "must be sqlite:///PATH"),
        ("TURNKEEP_DATABASE_URL", "postgresql://kim:x@hunter2@127.0.0.1/chats", "%40"),
        ("TURNKEEP_DATABASE_URL", "postgresql://kim:hunter2@127.0.0.1/chats?connect_timeout=5s", "whole number"),
        ("TURNKEEP_ROOT_KEY", "tk1_hunter2", "malformed"),
        ("TURNKEEP_ROOT_KEY", "tk1_" + "A" * 43, "not the one"),
        ("TURNKEEP_TIMEOUT", "soon", "number of seconds"),
        ("TURNKEEP_SWEEP_SECONDS", "inf", "number of seconds"),
    ],
)
async def test_a_wrong_setting_names_its_cause_and_no_secret(sqlite_system, tenants_with, name, value, cause):
    with pytest.raises(Misconfigured, match=cause) as raised:
        await tenants_with(sqlite_system.settings, **{name: value})
    assert "hunter2" not in str(raised.value)


async def test_an_unknown_option_in_a_postgres_url_is_named(postgres_system, tenants_with):
    url = postgres_system.settings.database_url + "?schema=public"
    with pytest.raises(Misconfigured, match="schema"):
        await tenants_with(postgres_system.settings, TURNKEEP_DATABASE_URL=url)


async def test_a_path_that_is_no_database_is_refused_and_left_alone(sqlite_system, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Not a database.\n" * 100)
    for path in (notes, tmp_path):
        settings = replace(sqlite_system.settings, database_url=f"sqlite:///{path}")
        with pytest.raises(Misconfigured, match="not a database"):
            migrate(settings.database_url)
        with pytest.raises(Misconfigured, match="not a database"):
            async with Chats.connect(settings):
                pass
    assert notes.read_text() == "Not a database.\n" * 100
