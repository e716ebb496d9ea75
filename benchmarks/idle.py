"""What `turnkeep serve` spends on streams and consoles to which nothing happens, on PostgreSQL.

Each of 1,000 members has one chat. A turn runs quietly in some of them, and waits for staff in the rest. The tenant has
a retention period. A console's script makes no request until its stream tells of a change, so those are counted too.
"""

import asyncio
import json
import os
import resource
import time
from collections import Counter
from contextlib import asynccontextmanager
from datetime import timedelta

from benchmarks.interfaces import connected
from benchmarks.quiet_turns import AGENT, PAGE, quiet_turn
from benchmarks.rig import apart, cpu_seconds, process, rig, table, timed
from tests.store.counting import counted_in
from turnkeep.http.api.events import KEEP_ALIVE_SECONDS
from turnkeep.local.processes import LOOPBACK, free_port

PEOPLE = int(os.environ.get("BENCH_PEOPLE", "1000"))
RUNNING_ONE_IN = 20
AT_ONCE = 16
SETTLE_SECONDS = 5
"""Each stream reads once more soon after it opens. A quiet chat is first revived after this long."""


async def each_of(work, count):
    slots = asyncio.Semaphore(AT_ONCE)

    async def one(number):
        async with slots:
            return await work(number)

    return await asyncio.gather(*map(one, range(count)))


class Stream:
    """A bare connection, since an HTTP client's pool of a thousand would take longer than the server does."""

    def __init__(self, reader, writer):
        self.events, self._writer = 0, writer
        self.ended = asyncio.create_task(self._read(reader))

    @classmethod
    async def open(cls, port, token, path, body=None):
        reader, writer = await asyncio.open_connection(LOOPBACK, port)
        method, content = ("POST", json.dumps(body)) if body else ("GET", "")
        lines = [f"{method} /v1{path} HTTP/1.1", f"Host: {LOOPBACK}", f"Authorization: Bearer {token.secret}"]
        lines += ["Connection: close", "Content-Type: application/json", f"Content-Length: {len(content)}", "", content]
        writer.write("\r\n".join(lines).encode())
        head = await reader.readuntil(b"\r\n\r\n")
        assert b"text/event-stream" in head, head + await reader.read()
        await reader.readuntil(b"data: ")
        return cls(reader, writer)

    async def _read(self, reader):
        while data := await reader.read(65536):
            self.events += data.count(b"data: ")

    def close(self):
        self._writer.close()


async def follow(port, token, chat_id, turn_id, number):
    """By the API and each front-end protocol in turn."""
    ways = [
        (f"/chats/{chat_id}/turns/{turn_id}/stream", None),
        (f"/ai-sdk/{AGENT}/{PAGE}/stream", None),
        (f"/ag-ui/{AGENT}", {"threadId": PAGE, "runId": "run", "messages": []}),
    ]
    return await Stream.open(port, token, *ways[number % len(ways)])


@asynccontextmanager
async def turns_elsewhere(person):
    """One after another: a turn that is answered, and one that waits for staff and is stopped."""

    async def keep_busy():
        while True:
            await (await person.start("bench", "plain")).result()
            turn = await person.start("careful", "tool")
            await turn.settled()
            await turn.stop()

    busy = asyncio.create_task(keep_busy())
    yield
    assert busy.cancel(), busy.exception()


async def steady(server, counted, streams):
    """For as long as it takes each stream to send one sign of life."""

    def totals():
        return 100 * cpu_seconds(server.pid), counted["statements"], sum(each.events for each in streams)

    before, began = totals(), time.monotonic()
    await asyncio.sleep(KEEP_ALIVE_SECONDS)
    assert not any(each.ended.done() for each in streams)
    return [(now - then) / (time.monotonic() - began) for now, then in zip(totals(), before, strict=True)]


async def until_ended(tenant, token, stream):
    await tenant.revoke_token(token.id)
    await stream.ended


async def measure(chats, busy, server, port, counted):
    tenant, rows = chats.tenant("bench"), []
    await tenant.configure(retention=timedelta(days=30))
    entries = await busy.agents()

    async def join(number):
        await tenant.put_person(name := f"person-{number}", content=True)
        token, waits = await tenant.create_token(person=name), number % RUNNING_ONE_IN > 0
        chat_id, turn_id = await quiet_turn(chats.backend.store, tenant.as_person(name), entries, waits=waits)
        return token, chat_id, await follow(port, token, chat_id, turn_id, number)

    async def open_console(number):
        return await Stream.open(port, tokens[number], f"/changes?chat={chat_ids[number] if number % 2 else ''}")

    tokens, chat_ids, streams = map(list, zip(*await each_of(join, PEOPLE), strict=True))
    await asyncio.sleep(SETTLE_SECONDS)
    figures = await steady(server, counted, streams)
    rows.append(["idle streams", *figures, await timed(until_ended(tenant, tokens[-1], streams[-1]))])
    for stream in streams:
        stream.close()

    tokens[-1] = await tenant.create_token(person=tokens[-1].name)
    consoles = await each_of(open_console, PEOPLE)
    await asyncio.sleep(SETTLE_SECONDS)
    rows.append(["consoles", *await steady(server, counted, consoles), ""])
    async with turns_elsewhere(busy):
        figures = await steady(server, counted, consoles)
    ending = await timed(until_ended(tenant, tokens[-1], consoles[-1]))
    rows.append(["consoles, beside a busy chat", *figures, ending])
    for console in consoles:
        console.close()
    return rows


async def main():
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    counted, port = Counter(), free_port()
    async with rig() as servers:
        settings = servers.settings("PostgreSQL")
        async with apart(settings) as (chats, kim, _), counted_in(counted, settings) as behind_proxy:
            with process(behind_proxy, "-m", "turnkeep", "serve", "--port", str(port)) as server:
                (await connected(port)).close()
                rows = await measure(chats, kim, server, port, counted)
    head = "% of a core", "statements a second", "events a second", "ms from a revocation to its stream's end"
    table([f"`serve` with {PEOPLE:,}", *head], rows)
