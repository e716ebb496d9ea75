"""Search over one person's 10,000 chats of ten turns, and what the index adds to a turn."""

import random
import statistics
import time
import uuid
from itertools import accumulate

from msgspec.structs import asdict, replace
from sqlalchemy import func, select, text

from benchmarks.rig import DATABASES, longest_stall, medians, person_in, rig, table
from tests.system import running, said
from turnkeep.services.search import index
from turnkeep.store import content, tables
from turnkeep.store.rows import CHAT, TURN

CHATS, TURNS, MESSAGE_WORDS, ANSWER_WORDS = 10_000, 10, 15, 85
ROUNDS, TIMED_CHATS = 5, 5
RARE, NOWHERE = "marzipan", "quixotic"

_dice = random.Random(1)
_LETTERS, _LETTER_WEIGHTS = (
    "etaoinshrdlcumwfgypbvk",
    [13, 9, 8, 8, 7, 7, 6, 6, 6, 4, 4, 3, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1],
)
# Zipf's law: a word is as frequent as one over its rank, and frequent words are short.
_WORDS = [
    "".join(_dice.choices(_LETTERS, _LETTER_WEIGHTS, k=_dice.randint(2, 5) if rank < 100 else _dice.randint(4, 10)))
    for rank in range(30_000)
]
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
COMMON = _WORDS[100]


def _words(count):
    return " ".join(_dice.choices(_WORDS, cum_weights=_WEIGHTS, k=count))


def _seed(tx, model_id, numbers):
    """Copies of a real chat's rows, each with a key and words of its own. Five have the rare word."""
    model = CHAT.of(tx.one(select(*CHAT.columns).where(tables.chats.c.id == model_id)))
    turn = TURN.of(tx.one(select(*TURN.columns).where(tables.turns.c.chat_id == model_id)))
    parent_id, chat_rows, turn_rows = tx.key_record(model_id).parent_id, [], []
    for number in numbers:
        key = tx.create_key(str(uuid.uuid4()), "chat", model.tenant_id, parent_id)
        chat = replace(model, id=key.id, opening=None, turns=TURNS, head=TURNS, depth=TURNS, title=_words(6))
        chat = replace(chat, preview=_words(6), activity_at=model.activity_at - number, indexed_version=0)
        chat_rows.append(content.sealed_values(key, tables.chats, asdict(chat)))
        for place in range(1, TURNS + 1):
            rare = f" {RARE}" if (number % (CHATS // 5), place) == (7, 1) else ""
            copy = replace(turn, chat_id=key.id, id=str(uuid.uuid4()), number=place, depth=place, parent=place - 1)
            copy = replace(copy, message=_words(MESSAGE_WORDS) + rare, answer=_words(ANSWER_WORDS))
            turn_rows.append(content.sealed_values(key, tables.turns, asdict(copy)))
    tx.put(tables.chats, chat_rows)
    tx.put(tables.turns, turn_rows)


async def _cpu_ms(awaitable):
    began = time.process_time()
    await awaitable
    return (time.process_time() - began) * 1000


async def _index_all(store):
    after = ""
    while after is not None:
        after = await index.build_batch(store, after)


async def _talk(kim):
    for _ in range(TIMED_CHATS):
        chat = await said(kim, _words(50))
        for _ in range(TURNS - 1):
            await (await chat.send(_words(50))).result()


async def _measure(settings):
    async with running(settings) as system:
        store, kim = system.chats.backend.store, await person_in(system.chats)
        model = await said(kim)
        for first in range(0, CHATS, 500):
            await store.write(_seed, model.id, range(first, first + 500))
        indexing = await _cpu_ms(_index_all(store))
        if store.engine.dialect.name != "sqlite":
            await store.write(lambda tx: tx.run(text("ANALYZE")))  # as autovacuum would have by now
        queries = {RARE: 5, NOWHERE: 0, COMMON: 20}
        for query, rows in queries.items():
            assert len((await kim.search(query)).rows) == rows
        times = await medians(ROUNDS, *(lambda query=query: kim.search(query) for query in queries))
        stall = statistics.median([(await longest_stall(kim.search(NOWHERE)))[1] for _ in range(3)])
        cpu = [statistics.median([await _cpu_ms(kim.search(query)) for _ in range(3)]) for query in queries]
        size = await store.read(lambda tx: tx.scalar(select(func.avg(func.length(tables.search_filters.c.terms)))))
        talking = await _cpu_ms(_talk(kim))
        added = await _cpu_ms(_index_all(store))
        return *times, stall, *cpu, indexing / 1000, float(size), 100 * added / talking


async def main():
    async with rig() as servers:
        columns = [await _measure(servers.settings(database, sweep_seconds=86400)) for database in DATABASES]
    names = (
        "a word in five chats, ms",
        "a word that is nowhere, ms",
        "a common word, ms",
        "the loop's longest stall, ms",
        "this process's CPU for the word in five chats, ms",
        "for the word that is nowhere",
        "for the common word",
        "CPU to index them all, s",
        "a chat's filter, bytes",
        "CPU to index new turns, % of theirs",
    )
    table((f"{CHATS:,} chats of {TURNS} turns", *DATABASES), zip(names, *columns, strict=True))
