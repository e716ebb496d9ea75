"""Real streams: each SDK's own OpenAI model class over HTTP, 40 chats at once, and a reader for each."""

import asyncio
import json
import statistics

from benchmarks.race import heat_arguments
from benchmarks.rig import in_turn, process, rig, table

HEATS, CHATS, TURNS = 3, 40, 2
CONTESTANTS = {
    "Pydantic AI alone": ("alone", "pydantic_ai", "SQLite"),
    "Pydantic AI, turnkeep": ("keep", "pydantic_ai", "PostgreSQL"),
    "Pydantic AI, turnkeep on SQLite": ("keep", "pydantic_ai", "SQLite"),
    "Pydantic AI, harness": ("harness", "pydantic_ai", "SQLite"),
    "openai-agents alone": ("alone", "openai_agents", "SQLite"),
    "openai-agents, turnkeep": ("keep", "openai_agents", "PostgreSQL"),
}
FIGURES = {
    "streams_per_core": "streams a core",
    "own_us": "its CPU, µs a token",
    "servers_us": "the servers' CPU",
    "lag_ms": "a token's lag, median ms",
    "lag_ms_p99": "99th percentile",
}


async def heat(servers, name, sdk, database):
    settings = servers.settings(database)
    arguments = [*heat_arguments(settings, name, "real", CHATS, TURNS), "--sdk", sdk]
    if name != "alone":
        arguments += ["--servers", *map(str, servers.pids(database))]
    with process(settings, "-m", "benchmarks.tokens") as provider:
        url = (await asyncio.to_thread(provider.stdout.readline)).strip()
        with process(settings, *arguments, BENCH_TOKENS_URL=url) as child:
            return json.loads(await asyncio.to_thread(child.stdout.readline))


async def main():
    heats = {label: [] for label in CONTESTANTS}
    async with rig() as servers:
        for label in in_turn(CONTESTANTS, HEATS):
            heats[label].append(await heat(servers, *CONTESTANTS[label]))
    rows = [
        [label, *(float(statistics.median(each[figure] for each in results)) for figure in FIGURES)]
        for label, results in heats.items()
    ]
    table([f"{CHATS} chats", *FIGURES.values()], rows)
