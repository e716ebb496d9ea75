"""Four workers on a PostgreSQL whose log takes 2 ms to flush, as on a network disk, against one that takes none."""

import asyncio
import json
import statistics
from contextlib import ExitStack

import psycopg

from benchmarks.race import heat_arguments
from benchmarks.rig import in_turn, process, rig, table

WORKERS, HEATS = 4, 3
DELAYS = {"as this disk flushes": 0, "2 ms more": 2000}
WORK = [("plain", 16, 30), ("tool", 48, 10)]


async def heat(servers, microseconds, work):
    settings = servers.settings("PostgreSQL")
    with psycopg.connect(settings.database_url, autocommit=True) as dba:  # the pause is taken with the log locked
        dba.execute(f"ALTER DATABASE {dba.info.dbname} SET commit_delay = {microseconds}")
    arguments = heat_arguments(settings, "keep", *work)
    with ExitStack() as stack:
        for _ in range(WORKERS):
            worker = stack.enter_context(process(settings, *arguments, "--role", "worker"))
            await asyncio.to_thread(worker.stdout.readline)
        sender = stack.enter_context(process(settings, *arguments, "--role", "sender"))
        return json.loads(await asyncio.to_thread(sender.stdout.readline))["turns_per_s"]


async def main():
    rows = []
    for work in WORK:
        heats = {label: [] for label in DELAYS}
        async with rig(commit_siblings=0) as servers:
            for label in in_turn(DELAYS, HEATS):
                heats[label].append(await heat(servers, DELAYS[label], work))
        quick, slow = map(statistics.median, heats.values())
        rows.append(["`{}`, {} x {}".format(*work), quick, slow, f"{slow / quick:.2f}"])
    table([f"turns/s, {WORKERS} workers", *DELAYS, "ratio"], rows)
