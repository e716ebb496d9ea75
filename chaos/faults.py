"""Breaks processes and servers, in a seeded order, at even steps of the load's progress."""

import asyncio
import random
import time
from collections.abc import Callable
from subprocess import Popen

from chaos import witness
from chaos.cluster import Cluster, frozen
from chaos.load import Load
from turnkeep.workflows.conversation import HEARTBEAT_TIMEOUT

_FREEZE_SECONDS = HEARTBEAT_TIMEOUT.total_seconds() + 3
_AIM_SECONDS = 2
_OUTAGE_SECONDS = 8
_OVERLOAD_TURNS, _NEWCOMERS_TURNS = 400, 10


class Faults:
    def __init__(self, cluster: Cluster, seed: int, load: Load) -> None:
        self._cluster, self._dice, self._counts = cluster, random.Random(seed), load.ledger.counts
        self._load = load
        self._frozen: set[int] = set()

    async def inflict(self, kinds: tuple[str, ...], progress: Callable[[], float]) -> None:
        """Freezes and overloads last through what comes next. The rest take turns: a worker needs both servers."""
        async with asyncio.TaskGroup() as lasting:
            for number, kind in enumerate(self._dice.sample(kinds, len(kinds)), 1):
                while progress() < number / (len(kinds) + 2) or len(self._frozen) == len(self._cluster.workers):
                    await asyncio.sleep(0.05)
                victim, pause = await self._caught_at(self._dice.choice(("tool", "seen"))), self._dice.uniform(0, 2)
                if kind == "freeze":
                    self._frozen.add(victim.pid)
                    lasting.create_task(self._freeze(victim.pid))
                elif kind == "kill":
                    self._cluster.kill_worker(victim)
                    await self._cluster.start_worker()
                    self._counts["workers killed"] += 1
                elif kind == "deploy":
                    await self._deploy(lasting)
                elif kind == "provider":
                    await self._fail_provider()
                elif kind == "overload":
                    lasting.create_task(self._load.crowd("pydantic", _OVERLOAD_TURNS))
                    self._counts["overloads"] += 1
                elif kind == "temporal":
                    await self._cluster.kill_temporal()
                    await asyncio.sleep(pause)
                    await self._cluster.start_temporal()
                    self._counts["Temporal crashes"] += 1
                else:
                    await self._cluster.crash_postgres()
                    await asyncio.sleep(pause)
                    await self._cluster.start_postgres()
                    self._counts["PostgreSQL crashes"] += 1

    async def _deploy(self, lasting: asyncio.TaskGroup) -> None:
        """The new agent gets chats while most workers still lack it."""
        self._cluster.release += 1
        for old in list(self._cluster.workers):
            await self._cluster.start_worker()
            lasting.create_task(self._load.crowd("newcomer", _NEWCOMERS_TURNS))
            while old.pid in self._frozen:
                await asyncio.sleep(0.05)
            await self._cluster.stop_worker(old)
        self._counts["rolling deploys"] += 1

    async def _fail_provider(self) -> None:
        (flag := witness.outage_flag(self._cluster.witness)).touch()
        await asyncio.sleep(_OUTAGE_SECONDS)
        flag.unlink()
        self._counts["provider outages"] += 1

    async def _caught_at(self, deed_kind: str) -> "Popen[bytes]":
        """A worker that is in a tool call, or has just journaled one: the moments at which a fault does most harm."""
        path, until = self._cluster.witness, time.monotonic() + _AIM_SECONDS
        offset, awake = path.stat().st_size, {w.pid: w for w in self._cluster.workers if w.pid not in self._frozen}
        while time.monotonic() < until:
            for deed in witness.deeds(path, offset):
                if deed.kind == deed_kind and deed.pid in awake:
                    return awake[deed.pid]
            await asyncio.sleep(0.01)
        return next(iter(awake.values()))

    async def _freeze(self, pid: int) -> None:
        with frozen(pid):
            await asyncio.sleep(_FREEZE_SECONDS)
        self._frozen.remove(pid)
        self._counts["workers frozen"] += 1
