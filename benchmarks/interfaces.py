"""One operation through each interface, and how soon a stop closes the provider's connection."""

import asyncio
import base64
import json
import statistics
import time
import uuid
from functools import partial
from http.client import HTTPConnection

from benchmarks.rig import DATABASES, apart, medians, process, rig, table, timed
from benchmarks.wide import KILOBYTE, MEGABYTE
from tests.services.lists.seed import seed_chats
from turnkeep.local.processes import LOOPBACK, free_port

ROUNDS = 60
SIZES = {"usual": (KILOBYTE, 1), "10x": (KILOBYTE * 10, 10), "1 MiB": (MEGABYTE, 1)}
"""A message, and a factor on the list's 100 chats and on the 2 events that a turn streams before it is stopped."""


async def endless_model(closings, reader, writer):
    """Streams a word every 10 ms until its caller hangs up."""
    await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
    piece = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "endless"}
    piece["choices"] = [{"index": 0, "delta": {"role": "assistant", "content": "word "}}]
    hung_up = asyncio.ensure_future(reader.read())
    while not hung_up.done():
        writer.write(f"data: {json.dumps(piece)}\n\n".encode())
        await asyncio.wait([hung_up], timeout=0.01)
    hung_up.exception()
    closings.put_nowait(time.perf_counter())
    writer.close()


async def stop_to_close(kim, closings, text, events):
    turn = await kim.start("endless", text)
    stream = turn.stream()
    for _ in range(events):
        await anext(stream)
    began = time.perf_counter()
    await turn.stop()
    return (await closings.get() - began) * 1000


async def connected(port):
    connection = HTTPConnection(LOOPBACK, port)
    async with asyncio.timeout(60):
        while True:
            try:
                connection.connect()
                return connection
            except ConnectionError:
                await asyncio.sleep(0.1)


async def call(connection, secret, path, body=None):
    headers = {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}
    connection.request("POST" if body else "GET", path, body and json.dumps(body, ensure_ascii=False).encode(), headers)
    response = connection.getresponse()
    answer = json.loads(response.read())
    assert response.status < 300, answer
    return answer


async def sends(chat, *ways):
    """The median time to send a turn in each way. The answer is awaited outside the timing."""

    async def once(send):
        turn_id = str(uuid.uuid4())
        took = await timed(send(turn_id))
        await asyncio.sleep(0.05)
        await chat.turn((await chat.facts()).latest_turn).settled()
        return took

    samples = [[await once(send) for send in ways] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


async def measure(settings, text, factor):
    closings, port = asyncio.Queue(), free_port()
    provider = await asyncio.start_server(partial(endless_model, closings), LOOPBACK, 0)
    url = f"http://{LOOPBACK}:{provider.sockets[0].getsockname()[1]}/v1"
    async with provider, apart(settings, BENCH_PROVIDER=url) as (chats, kim, _):
        tenant, figures = chats.tenant("bench"), {}
        await seed_chats(chats, tenant, "kim", 100 * factor, agent="bench")
        chat = kim.chat((await kim.list()).rows[0].id)
        with process(settings, "-m", "turnkeep", "serve", "--port", str(port)):
            http = partial(call, await connected(port), (await tenant.create_token(person="kim")).secret)
            took = await medians(ROUNDS, kim.list, lambda: http("/v1/chats"))
            figures |= zip(("a page of the list: client", "a page of the list: HTTP"), took, strict=True)
            took = await sends(
                chat,
                lambda turn_id: chat.send(text, turn_id=turn_id, if_busy="queue"),
                lambda _: http(f"/v1/chats/{chat.id}/turns", {"message": text, "if_busy": "queue"}),
                lambda turn_id: kim.by_signal.chat(chat.id).send(text, turn_id=turn_id),
            )
            figures |= zip(("a send: client", "a send: HTTP", "a send: signal"), took, strict=True)
            command = json.dumps(
                {"kind": "turn", "id": "1", "chat": chat.id, "text": text}, ensure_ascii=False
            ).encode()
            plain = {"metadata": {"encoding": base64.b64encode(b"json/plain").decode()}}
            request = {"payloads": [plain | {"data": base64.b64encode(command).decode()}]}
            sealed = await http("/encode", request)
            took = await medians(ROUNDS, lambda: http("/encode", request), lambda: http("/decode", sealed))
            figures |= zip(("`/encode`", "`/decode`"), took, strict=True)

        async def cli(*words, given=None):
            with process(
                settings, "-m", "turnkeep", "conversation", *words, "--tenant", "bench", "--as", "kim"
            ) as child:
                child.communicate(given)
                assert child.returncode == 0

        took = await medians(5, partial(cli, "mine"), partial(cli, "send", chat.id, "-", given=text))
        figures |= zip(("a page of the list: CLI", "a send and its answer: CLI"), took, strict=True)
        stops = [await stop_to_close(kim, closings, text, 2 * factor) for _ in range(21)][1:]
        figures["from `stop()` to the provider's connection closing"] = statistics.median(stops)
        figures["the slowest of those 20"] = max(stops)
        return figures


async def main():
    async with rig() as servers:
        columns = [await measure(servers.settings(each), *size) for each in DATABASES for size in SIZES.values()]
    head = [size if at else database for database in DATABASES for at, size in enumerate(SIZES)]
    table(["ms", *head], [[name, *(column[name] for column in columns)] for name in columns[0]])
