"""The servers and processes that measurements run on, and how they are timed and printed."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass

import psutil

from tests.servers import postgres_server
from tests.system import environment
from turnkeep import Chats, Settings
from turnkeep.codecs.root import generate_root_key
from turnkeep.local.temporal import temporal_server
from turnkeep.services.lists import outbox
from turnkeep.store.schema import migrate

DATABASES = ("SQLite", "PostgreSQL")


@dataclass
class Rig:
    address: str
    folder: str
    postgres: object
    temporal_pid: int

    def pids(self, database):
        """Of the servers that a contestant on this database uses."""
        return [self.temporal_pid, *([self.postgres.pid] if database == "PostgreSQL" else [])]

    def settings(self, database="SQLite", **overrides):
        """A new database, which syncs its commits to disk, and a new task queue."""
        name = f"bench-{uuid.uuid4().hex[:8]}"
        url = f"sqlite:///{self.folder}/{name}.db" if database == "SQLite" else self.postgres.create_database()
        migrate(url)
        where = {"task_queue": name, "temporal": {"TEMPORAL_ADDRESS": self.address}}
        return Settings(database_url=url, root_key=generate_root_key(), timeout=120, **where | overrides)


@asynccontextmanager
async def rig(*, tuned=False, **postgres_settings):
    """Unless `tuned`, Temporal has its default settings."""
    with tempfile.TemporaryDirectory() as folder, postgres_server(fsync=True, **postgres_settings) as postgres:
        async with temporal_server(tuned=tuned) as server:
            yield Rig(server.address, folder, postgres, server.pid)


@contextmanager
def process(settings, *arguments, **variables):
    """A Python process on these settings, for the length of the block."""
    env = os.environ | environment(settings) | variables
    quiet = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *arguments], env=env, text=True, **quiet) as child:
        try:
            yield child
        finally:
            child.kill()


async def person_in(chats, name="kim", **settings):
    tenant = chats.tenant("bench")
    await tenant.configure(**settings)
    await tenant.put_person(name, role="operator", content=True)
    return tenant.as_person(name)


@asynccontextmanager
async def apart(settings, **variables):
    """A client here and a worker in a process of its own, warmed up. Gives the client, a person and the worker."""
    with process(settings, "-m", "benchmarks.worker", **variables) as worker:
        async with Chats.connect(settings) as chats:
            kim = await person_in(chats)
            await (await kim.start("bench", "plain warm-up")).result()
            yield chats, kim, worker


async def publish_lists(chats):
    """As the sweep does."""
    while lists := await chats.backend.store.read(outbox.lists_after, ""):
        await asyncio.gather(*(chats.backend.lists.publish_unasked(*each) for each in lists))


def memory_mb(child):
    return psutil.Process(child.pid).memory_info().rss / 2**20


def cpu_seconds(*pids):
    """What these processes and their children, living or ended, have used."""
    seconds = 0.0
    for parent in map(psutil.Process, pids):
        for each in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(each.cpu_times()[:4])
    return seconds


def in_turn(labels, heats):
    """Each heat begins one label later, since the servers fill."""
    labels = list(labels)
    return [labels[(heat + place) % len(labels)] for heat in range(heats) for place in range(len(labels))]


async def timed(awaitable):
    began = time.perf_counter()
    await awaitable
    return (time.perf_counter() - began) * 1000


async def medians(rounds, *calls):
    """The median milliseconds of each call, taking turns so that all meet the same machine."""
    samples = [[await timed(call()) for call in calls] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


async def longest_stall(awaitable):
    """Milliseconds for the work, and the longest that it kept the event loop from anything else."""
    task, longest = asyncio.ensure_future(timed(awaitable)), 0.0
    while not task.done():
        longest = max(longest, await timed(asyncio.sleep(0.001)))
    return task.result(), longest


def table(head, rows):
    def cell(value):
        return f"{value:,.{1 if value < 100 else 0}f}" if isinstance(value, float) else str(value)

    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(map(cell, row)) + " |")
    print(flush=True)
