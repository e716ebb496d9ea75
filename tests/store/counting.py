"""Counts what is asked of PostgreSQL, on the wire."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from sqlalchemy import make_url

from turnkeep.local.processes import LOOPBACK

WRITES = (b"INSERT", b"UPDATE", b"DELETE")


@asynccontextmanager
async def counting_proxy(port, counted):
    """Gives its port. The server ends each answer with ReadyForQuery, which also says if a transaction is open."""

    async def to_server(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def to_client(reader, writer):
        has_written = False
        while True:
            head = await reader.readexactly(5)
            body = await reader.readexactly(int.from_bytes(head[1:]) - 4)
            has_written |= head[:1] == b"C" and body.startswith(WRITES)
            counted["statements"] += head[:1] == b"C"
            if head[:1] == b"Z":
                counted["round trips"] += 1
                if body == b"I":
                    counted["write transactions"] += has_written
                    has_written = False
            writer.write(head + body)

    async def serve(from_client, client):
        from_server, server = await asyncio.open_connection(LOOPBACK, port)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            await asyncio.gather(to_server(from_client, server), to_client(from_server, client))
        client.close()
        server.close()

    async with await asyncio.start_server(serve, LOOPBACK) as proxy:
        yield proxy.sockets[0].getsockname()[1]


@asynccontextmanager
async def counted_in(counted, settings):
    """Gives these settings with the proxy in front of their database."""
    url = make_url(settings.database_url)
    async with counting_proxy(url.port, counted) as port:
        url = url.set(port=port, query={"sslmode": "disable", "gssencmode": "disable"})
        yield replace(settings, database_url=str(url))
