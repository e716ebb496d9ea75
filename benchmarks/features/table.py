"""Runs every case in every way, with a worker and an HTTP server in processes of their own."""

import asyncio
import statistics
from contextlib import asynccontextmanager

import httpx2
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.features import ways
from benchmarks.features.cases import CASES, Stage
from benchmarks.interfaces import connected
from benchmarks.rig import longest_stall, person_in, process, rig, table, timed
from turnkeep import Chats
from turnkeep.http.server import serving
from turnkeep.local.processes import LOOPBACK, free_port
from turnkeep.ops.collector import ease_collector

ROUNDS = 3


class Receiver:
    """A tenant's webhooks."""

    def __init__(self):
        self.url, self._calls = "", asyncio.Queue()

    async def receive(self, request):
        self._calls.put_nowait(await request.body())
        return Response(status_code=204)

    async def after(self, sending, calls):
        await sending
        for _ in range(calls):
            await self._calls.get()


@asynccontextmanager
async def deployed(settings):
    """Gives the stage, each way by its name, the webhooks' receiver and the probe."""
    port, receiver = free_port(), Receiver()
    with (
        process(settings, "-m", "benchmarks.features.worker"),
        process(settings, "-m", "turnkeep", "serve", "--port", str(port)),
        process(settings, "-m", "benchmarks.features.probe", str(port)) as probe,
    ):
        async with (
            Chats.connect(settings) as chats,
            serving(Starlette(routes=[Route("/", receiver.receive, methods=["POST"])])) as receiver.url,
            httpx2.AsyncClient(base_url=f"http://{LOOPBACK}:{port}", timeout=120, trust_env=False) as http,
        ):
            kim = await person_in(chats, deleters="everyone")
            http.headers["Authorization"] = f"Bearer {(await chats.tenant('bench').create_token(person='kim')).secret}"
            await (await kim.start("bench", "A warm-up")).result()
            (await connected(port)).close()
            named = {"client": ways.Client(kim), "signal": ways.Commands(kim.by_signal), "CLI": ways.Cli(settings)}
            named |= {"HTTP": ways.Api(http), "AI SDK": ways.AiSdk(http), "AG-UI": ways.AgUi(http)}
            ease_collector()  # or a full collection of this process would pass for a stall
            yield Stage(chats, kim, receiver), named, receiver, probe


async def _server_stall(probe, awaitable):
    def tell():
        print(file=probe.stdin, flush=True)
        return probe.stdout.readline()

    tell()
    await awaitable
    return float(tell())


async def row(case, stage, named, receiver, probe):
    async def ready(way, times):
        call = getattr(way, case.method)(*await case.set_stage(stage, times))
        return receiver.after(call, times) if case.awaits_webhooks else call

    having = {name: way for name, way in named.items() if hasattr(way, case.method)}
    cells = {name: [] for name in named}
    for times in (1, 10):
        for name, way in having.items():
            rounds = 1 if name == "CLI" or (case.method, times) == ("queue", 10) else ROUNDS
            cells[name].append(statistics.median([await timed(await ready(way, times)) for _ in range(rounds)]))
    served = [way for way in having.values() if isinstance(way, ways.OverHttp)]
    stalls = [
        (await longest_stall(await ready(named["client"], 10)))[1],
        max([await _server_stall(probe, await ready(way, 10)) for way in served]),
    ]
    return case.title, *(" / ".join(f"{each:,.0f}" for each in cell) for cell in (*cells.values(), stalls))


async def main():
    async with rig() as servers, deployed(servers.settings("PostgreSQL")) as (stage, named, *rest):
        rows = [await row(case, stage, named, *rest) for case in CASES]
    table(["ms, at this size / at 10x", *named, "longest stall at 10x: client / server"], rows)
