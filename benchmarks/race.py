"""turnkeep beside its peers: the same work on the same server, taking turns, as medians of several heats."""

import asyncio
import json
import statistics

from benchmarks.rig import in_turn, process, rig, table

HEATS = 3
CONTESTANTS = {
    "turnkeep": ("keep", "PostgreSQL"),
    "on SQLite": ("keep", "SQLite"),
    "bare Pydantic AI": ("bare", "SQLite"),
    "bare, no sandbox": ("unsandboxed", "SQLite"),
    "harness": ("harness", "SQLite"),
    "floor": ("floor", "SQLite"),
}
# Work, chats, turns each, whether the worker has a process of its own, and the figures to report.
RACES = [
    ("tool", 48, 10, False, {"turns_per_s": "turns/s"}),
    ("plain", 16, 30, False, {"turns_per_s": "turns/s", "cpu_ms": "CPU ms a turn"}),
    ("plain", 1, 40, False, {"overhead_ms": "overhead, ms", "history_kb": "history KB a turn", "events": "events"}),
    ("tool", 1, 25, False, {"overhead_ms": "overhead, ms", "history_kb": "history KB a turn"}),
    ("plain", 1, 40, True, {"first_token_ms": "first token from another process, ms"}),
]


def heat_arguments(settings, name, work, chats, turns):
    where = ["--address", settings.temporal["TEMPORAL_ADDRESS"], "--queue", settings.task_queue]
    how_much = ["--work", work, "--chats", str(chats), "--turns", str(turns)]
    return ["-m", "benchmarks.heat", name, *where, "--database", settings.database_url, *how_much]


async def heat(settings, name, work, chats, turns, apart):
    arguments = heat_arguments(settings, name, work, chats, turns)
    arguments += ["--history", "--role"] if chats == 1 and not apart else ["--role"]

    async def figures(role):
        with process(settings, *arguments, role) as child:
            return json.loads(await asyncio.to_thread(child.stdout.readline))

    if not apart:
        return await figures("both")
    with process(settings, *arguments, "worker") as worker:
        await asyncio.to_thread(worker.stdout.readline)
        return await figures("sender")


async def main():
    rows = []
    for work, chats, turns, apart, reported in RACES:
        takes_part = {"floor": work == "plain", "unsandboxed": chats > 1}
        heats = {label: [] for label, (name, _) in CONTESTANTS.items() if takes_part.get(name, True)}
        async with rig() as servers:  # a new server for each race, since a full one is slower
            for label in in_turn(heats, HEATS):
                name, database = CONTESTANTS[label]
                heats[label].append(await heat(servers.settings(database), name, work, chats, turns, apart))
        for figure, words in reported.items():
            middle = {label: statistics.median(each[figure] for each in results) for label, results in heats.items()}
            rows.append([f"{words}: `{work}`, {chats} x {turns}", *(middle.get(label, "") for label in CONTESTANTS)])
    table(["measure: work, chats x turns", *CONTESTANTS], rows)
