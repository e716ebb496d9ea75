"""Breaks processes and servers, in a seeded order, at even steps of the load's progress."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable
from subprocess import Popen

from chaos import witness
from chaos.cluster import Cluster, frozen
from turnkeep.workflows.conversation import HEARTBEAT_TIMEOUT

_FREEZE_SECONDS = HEARTBEAT_TIMEOUT.total_seconds() + 3
_AIM_SECONDS = 2


class Faults:
    def __init__(self, cluster: Cluster, seed: int, counts: Counter[str]) -> None:
        self._cluster, self._dice, self._counts = cluster, random.Random(seed), counts
        self._frozen: set[int] = set()

    async def inflict(self, kinds: tuple[str, ...], progress: Callable[[], float]) -> None:
        """A freeze lasts through what comes next. The rest take turns: a worker needs both servers to start."""
        async with asyncio.TaskGroup() as freezes:
            for number, kind in enumerate(self._dice.sample(kinds, len(kinds)), 1):
                while progress() < number / (len(kinds) + 2) or len(self._frozen) == len(self._cluster.workers):
                    await asyncio.sleep(0.05)
                victim, pause = await self._caught_at(self._dice.choice(("tool", "seen"))), self._dice.uniform(0, 2)
                if kind == "freeze":
                    self._frozen.add(victim.pid)
                    freezes.create_task(self._freeze(victim.pid))
                elif kind == "kill":
                    self._cluster.kill_worker(victim)
                    await self._cluster.start_worker()
                    self._counts["workers killed"] += 1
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
