"""Each case gets a database, a task queue and workers of its own, and returns whether it passed and what it saw."""

import asyncio
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.rig import Rig, person_in, process, timed
from soak.provider import Provider
from tests.servers import postgres_server
from tests.system import eventually
from turnkeep import Chats
from turnkeep.local.temporal import temporal_server


@dataclass
class Setup:
    chats: Chats
    provider: Provider
    scale: float
    runs: Path
    start_worker: object

    async def person(self, tenant, name="kim"):
        await self.chats.tenant(tenant).configure()
        await self.chats.tenant(tenant).put_person(name, content=True)
        return self.chats.tenant(tenant).as_person(name)

    async def start(self, count, message):
        kim = await self.person("acme")
        starts = (kim.start("talk", message) for _ in range(round(count * self.scale)))
        return await asyncio.gather(*starts, return_exceptions=True)


async def _ends(turns):
    return Counter(
        [type(turn).__name__ if isinstance(turn, Exception) else (await turn.settled()).state for turn in turns]
    )


async def streams(setup):
    """300 turns at once, each of 50 tokens a second for 30 seconds: none starts over, and a stop is still prompt."""
    turns = await setup.start(300, "stream 1500 30")
    await asyncio.sleep(10)
    kim = await setup.person("acme")
    extra = await kim.start("talk", "stream 1 0")
    stop = await timed(extra.stop())
    ends, provider = await _ends(turns), setup.provider
    passed = ends == {"done": len(turns)} and provider.requests <= len(turns) + 1
    return passed, f"{dict(ends)}, {provider.requests} requests, {provider.most_open} at once, a stop in {stop:.0f} ms"


async def _others_are_served(setup, count):
    turns = await setup.start(count, "stream 1 3600")
    await asyncio.sleep(5)
    waits = []
    for other in (await setup.person("other"), await setup.person("acme", "lee")) * 3:
        began = time.monotonic()
        await (await other.start("talk", "stream 1 0")).result()
        waits.append(time.monotonic() - began)
    refused = sum(isinstance(turn, Exception) for turn in turns)
    seen = f"{setup.provider.open} of {len(turns)} run, {refused} refused, others answered within {max(waits):.1f} s"
    return max(waits) < 2 and not refused, seen


async def crowd(setup):
    """One person starts 520 slow turns. Another person, and another tenant, are answered within 2 seconds."""
    return await _others_are_served(setup, 520)


async def flood(setup):
    """The same with 5,000."""
    return await _others_are_served(setup, 5000)


async def burst(setup):
    """2,000 starts at once all run."""
    turns = await setup.start(2000, "stream 1 0")
    ends = await _ends(turns)
    return ends == {"done": len(turns)}, f"{dict(ends)}, {setup.provider.requests} requests"


async def _stall(setup, agent, *, second_worker):
    kim = await setup.person("acme")
    neighbours = [await kim.start("talk", "stream 30 30") for _ in range(5)]
    await asyncio.sleep(2)
    stalling = await kim.start(agent, "Go")
    if second_worker:
        setup.start_worker()
    ends = await _ends([stalling, *neighbours])
    runs, requests = len(setup.runs.read_text()), setup.provider.requests
    return (ends, runs, requests) == ({"done": 6}, 1, 5), f"it ran {runs} times, 5 neighbours made {requests} requests"


async def gil(setup):
    """A thread holds the GIL for 20 seconds on the only worker. Nothing starts over."""
    return await _stall(setup, "hog", second_worker=False)


async def blocked(setup):
    """A turn blocks the event loop for 20 seconds, while a second worker could take over. Nothing starts over."""
    return await _stall(setup, "block", second_worker=True)


CASES = {case.__name__: case for case in (streams, crowd, flood, burst, gil, blocked)}


async def _run_case(case, scale, database):
    with tempfile.TemporaryDirectory() as folder, postgres_server(fsync=True) as postgres, ExitStack() as workers:
        async with temporal_server(tuned=False) as server, Provider() as provider:
            settings = replace(Rig(server.address, folder, postgres, server.pid).settings(database), timeout=30)
            runs = Path(folder, "runs")

            def start_worker():
                variables = {"SOAK_PROVIDER": provider.url, "SOAK_RUNS": str(runs)}
                workers.enter_context(process(settings, "-m", "soak.worker", **variables))

            start_worker()
            async with Chats.connect(settings) as chats:
                first = await person_in(chats)
                await eventually(first.agents, 120)
                await (await first.start("talk", "stream 1 0")).result()
                provider.requests = 0
                return await case(Setup(chats, provider, scale, runs, start_worker))


async def run(names, scale, database):
    results = []
    for name in names:
        began = time.monotonic()
        passed, seen = await _run_case(CASES[name], scale, database)
        print(f"{'passed' if passed else 'FAILED'}  {name}: {seen} ({time.monotonic() - began:.0f} s)", flush=True)
        results.append(passed)
    return all(results)
