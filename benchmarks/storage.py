"""The bytes that an ended turn of a real stream keeps, in every table and index, after a sweep and a full vacuum."""

import asyncio
import sqlite3
from collections import Counter
from contextlib import closing

import psycopg

from benchmarks import tokens, work
from benchmarks.rig import DATABASES, apart, process, rig, table

WAVES, CHATS, TURNS = 5, 40, 2
"""A chat's own rows are shared by only so many turns, as in `streams`."""
_LEAST_BYTES = 10
_RING = "wakeups", False
"""This table keeps only its newest rows, so its size does not depend on the number of turns."""

_ON_SQLITE = """
    SELECT tbl_name, type = 'index', sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY 1, 2
"""
_ON_POSTGRES = """
    SELECT relname, is_index, CASE WHEN is_index THEN pg_indexes_size(relid) ELSE pg_table_size(relid) END
    FROM pg_stat_user_tables, (VALUES (false), (true)) AS kinds (is_index)
"""


def sizes(url):
    """Bytes by table, and by whether they are its indexes'."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None, timeout=60)
        vacuum, query = "VACUUM", _ON_SQLITE
    else:
        connection, vacuum, query = psycopg.connect(url, autocommit=True), "VACUUM FULL", _ON_POSTGRES
    with closing(connection):
        connection.execute(vacuum)
        return Counter({(name, bool(is_index)): size for name, is_index, size in connection.execute(query)})


async def talk(kim, number):
    await asyncio.sleep(number / CHATS)
    chat = None
    for _ in range(TURNS):
        turn = await (chat.send(work.prose()) if chat else kim.start("bench", work.prose()))
        chat = kim.chat(turn.chat_id)
        text = "".join([event.text async for event in turn.stream()])
        assert len(text) == tokens.TOKENS * tokens.TOKEN_CHARACTERS


async def size_after(waves, settings, tokens_url):
    """Nothing has the database open while it is measured."""
    async with apart(settings, BENCH_TOKENS_URL=tokens_url) as (chats, kim, _):
        for _ in range(waves):
            await asyncio.gather(*(talk(kim, number) for number in range(CHATS)))
        await chats.sweep()  # it makes the search filters
    return await asyncio.to_thread(sizes, settings.database_url)


async def bytes_a_turn(settings):
    """The growth after a first wave, so that neither empty tables nor their first pages count; and the ring's size."""
    with process(settings, "-m", "benchmarks.tokens") as provider:
        url = (await asyncio.to_thread(provider.stdout.readline)).strip()
        before = await size_after(1, settings, url)
        grown = await size_after(WAVES, settings, url)
    ring = grown.pop(_RING)
    return Counter({place: (size - before[place]) / (WAVES * CHATS * TURNS) for place, size in grown.items()}), ring


async def main():
    async with rig() as servers:
        found, rings = zip(*[await bytes_a_turn(servers.settings(database)) for database in DATABASES], strict=True)

    def row(label, names):
        kinds = (False, True)
        return [label, *(round(sum(each[name, kind] for name in names)) for each in found for kind in kinds)]

    names = {name for each in found for name, _ in each}
    rows = sorted((row(f"`{name}`", [name]) for name in names), key=lambda each: -sum(each[1:]))
    head = [f"{database}{kind}" for database in DATABASES for kind in (": rows", ": indexes")]
    table(["bytes a turn", *head], [*(each for each in rows if max(each[1:]) >= _LEAST_BYTES), row("all", names)])
    totals = ["bytes an ended turn", *(round(each.total()) for each in found)]
    table(["", *DATABASES], [totals, ["bytes of recent wake-ups, for the whole database", *rings]])
