"""Destroyed keys, looked for in the bytes of SQLite's file and its write-ahead log."""

import asyncio
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from tests.services.privacy.looking import rows
from tests.system import System
from turnkeep import Chats, Unavailable
from turnkeep.client.sender import new_id
from turnkeep.codecs.root import LocalRootKey, RootKeys, generate_root_key
from turnkeep.core.commands import SendTurn
from turnkeep.services.chats import reserving
from turnkeep.store import scrubbing


class Wordy(LocalRootKey):
    """Wraps at greater length, as a key service does."""

    def wrap(self, material, context):
        return super().wrap(material, context) + bytes(300)

    def unwrap(self, wrapped, context):
        return super().unwrap(wrapped.removesuffix(bytes(300)), context)


async def crowded(chats, count):
    """Many chats of a few subjects, so that every page of the table has keys of each."""
    acme = chats.tenant("acme")
    await acme.configure()

    def reserve(tx):
        for number in range(count):
            subject = f"customer-{number % 5}" if number % 7 else f"one-off-{number}"
            first = {"text": "Hi", "opens": True, "agent": "support", "data_subject": subject}
            reserving.reserve(tx, SendTurn(id=new_id(), chat=new_id(), actor=acme.actor, **first))

    await chats.backend.store.write(reserve)
    return acme


async def wrapped_keys(system):
    return {key.wrapped for key in await rows(system, "keys") if key.wrapped}


async def lingering(system, before):
    gone, raw = before - await wrapped_keys(system), await system.raw_database()
    assert gone
    return [wrapped for wrapped in gone if wrapped[29:45] in raw or wrapped[45:61] in raw]


async def test_no_erased_or_replaced_key_is_left_in_the_files(settings_on):
    settings = settings_on("sqlite")
    async with Chats.connect(settings) as chats:
        system, acme = System(settings, chats, None), await crowded(chats, 400)
        ever = await wrapped_keys(system)
        raw = await system.raw_database()
        assert all(raw.count(wrapped) > 1 for wrapped in ever)  # as a value, and in the files
        await acme.erase(subject="customer-0")
        assert await lingering(system, ever) == []
        await acme.rotate_key(subject="customer-1")
        assert await lingering(system, ever) == []


async def test_a_move_to_a_key_service_leaves_no_stray_copy_that_an_erasure_would_miss(settings_on):
    """SQLite leaves about one in a thousand of the rows that it moves."""
    settings = settings_on("sqlite")
    async with Chats.connect(settings) as chats:
        await chats.backend.store.write(
            lambda tx: [tx.create_key(new_id(), "subject", None, None) for _ in range(3000)]
        )
    moving = replace(settings, root_key=RootKeys([Wordy(generate_root_key()), settings.root()]))
    async with Chats.connect(moving) as chats:
        await chats.rotate_root_key()
        system = System(moving, chats, None)
        raw, keys = await system.raw_database(), await wrapped_keys(system)
    header = next(iter(keys))[:17]
    copies = Counter(piece[:60] for piece in raw.split(header)[1:])
    assert {copies[wrapped[17:77]] for wrapped in keys} == {2}  # as a value, and once in the files


async def test_an_erasure_says_so_when_another_program_keeps_the_log_from_being_emptied(settings_on, monkeypatch):
    monkeypatch.setattr(scrubbing, "_TRIES", 1)
    settings = settings_on("sqlite")
    async with Chats.connect(settings) as chats:
        system, acme = System(settings, chats, None), await crowded(chats, 5)
        before = await wrapped_keys(system)
        with closing(sqlite3.connect(chats.backend.store.engine.url.database, isolation_level=None)) as backup:
            backup.execute("BEGIN").execute("SELECT * FROM keys").fetchall()
            with pytest.raises(Unavailable, match="keys are destroyed"):
                await acme.erase(subject="customer-1")
            assert await lingering(system, before)
        await asyncio.wait_for(chats.sweep(), 30)
        assert await lingering(system, before) == []
