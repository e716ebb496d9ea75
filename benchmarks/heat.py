"""One contestant's run, in a process of its own. It prints one line of JSON.

A contestant is an async context manager `(options) -> (temporal client, send)`, where `send(chat, text)` is an
async generator of the answer's pieces. It may add a function for work that it puts off, which is timed with the turns.
With `--role both`, the worker and the sender share the process.
"""

import argparse
import asyncio
import importlib
import json
import statistics
import sys
import time

import uvloop

from benchmarks import tokens, work
from benchmarks.rig import cpu_seconds
from turnkeep.ops.collector import ease_collector

WARM_UP_TURNS = 2


async def history_of(client, queue):
    """Events and bytes in every run of every workflow on the queue."""
    await asyncio.sleep(1.5)  # the visibility index lags
    events = []
    for workflow_id in {run.id async for run in client.list_workflows(f"TaskQueue = '{queue}'")}:
        run_id = None
        while run_id != "":
            run = (await client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()).events
            run_id = run[0].workflow_execution_started_event_attributes.continued_execution_run_id
            events += [event.ByteSize() for event in run]
    return len(events), sum(events)


async def talk(send, chat, kind, turns, timings):
    for _ in range(turns):
        began, first, length = time.perf_counter(), None, 0
        async with asyncio.timeout(120):
            async for piece in send(chat, work.message(kind)):
                first, length = first or time.perf_counter(), length + len(piece)
        if length != work.TEXT_BYTES:
            raise RuntimeError(f"The answer has {length} characters")
        timings.append((first - began, time.perf_counter() - began))


async def turn_figures(options, client, send, put_off):
    await talk(send, options.chats, options.work, WARM_UP_TURNS, [])  # a chat of its own
    ease_collector()
    timings, began, cpu = [], time.perf_counter(), time.process_time()
    await asyncio.gather(*(talk(send, chat, options.work, options.turns, timings) for chat in range(options.chats)))
    await asyncio.gather(*(each() for each in put_off))
    wall, cpu = time.perf_counter() - began, time.process_time() - cpu
    events, size = await history_of(client, options.queue) if options.history else (0, 0)
    firsts, wholes = zip(*timings, strict=True)
    return {
        "turns_per_s": len(timings) / wall,
        "overhead_ms": (statistics.median(wholes) - work.MODEL_SECONDS[options.work]) * 1000,
        "first_token_ms": statistics.median(firsts) * 1000,
        "cpu_ms": cpu / len(timings) * 1000,
        "events": events / (len(timings) + WARM_UP_TURNS),
        "history_kb": size / (len(timings) + WARM_UP_TURNS) / 1000,
    }


async def listen(send, chat, turns, after, lags):
    await asyncio.sleep(after)
    for _ in range(turns):
        length = 0
        async for piece in send(chat, work.prose()):
            length += len(piece)
            lags += tokens.lags_ms(piece)
        if length != tokens.TOKENS * tokens.TOKEN_CHARACTERS:
            raise RuntimeError(f"The answer has {length} characters")


async def stream_figures(options, send, put_off):
    await listen(send, options.chats, 1, 0, [])
    ease_collector()
    lags, apart = [], tokens.TOKENS * tokens.TOKEN_SECONDS / options.chats  # chats do not start in step
    own, servers = time.process_time(), cpu_seconds(*options.servers)
    await asyncio.gather(*(listen(send, chat, options.turns, chat * apart, lags) for chat in range(options.chats)))
    await asyncio.gather(*(each() for each in put_off))
    own, servers = time.process_time() - own, cpu_seconds(*options.servers) - servers
    return {
        "streams_per_core": len(lags) * tokens.TOKEN_SECONDS / (own + servers),
        "own_us": own / len(lags) * 1e6,
        "servers_us": servers / len(lags) * 1e6,
        "lag_ms": statistics.median(lags),
        "lag_ms_p99": statistics.quantiles(lags, n=100)[98],
    }


async def main(options):
    module = importlib.import_module(f"benchmarks.contestants.{options.name}")
    async with module.contestant(options) as (client, send, *put_off):
        if options.role == "worker":
            ease_collector()
            print("ready", flush=True)
            await asyncio.to_thread(sys.stdin.read)
            return
        if options.work == "real":
            figures = await stream_figures(options, send, put_off)
        else:
            figures = await turn_figures(options, client, send, put_off)
        print(json.dumps({name: round(figure, 1) for name, figure in figures.items()}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=["alone", "floor", "bare", "unsandboxed", "harness", "keep"])
    parser.add_argument("--address", required=True)
    parser.add_argument("--queue", required=True)
    parser.add_argument("--database", help="for turnkeep: a migrated database, whose key is in TURNKEEP_ROOT_KEY")
    parser.add_argument("--work", choices=[*work.MODEL_SECONDS, "real"], default="plain")
    parser.add_argument("--sdk", choices=["pydantic_ai", "openai_agents"], default="pydantic_ai")
    parser.add_argument("--servers", type=int, nargs="*", default=[], help="processes whose CPU counts too")
    parser.add_argument("--history", action="store_true", help="count Temporal's history afterwards")
    parser.add_argument("--chats", type=int, default=1)
    parser.add_argument("--turns", type=int, default=40)
    parser.add_argument("--role", choices=["both", "worker", "sender"], default="both")
    uvloop.run(main(parser.parse_args()))  # every contestant gets the same loop and the same collector settings
