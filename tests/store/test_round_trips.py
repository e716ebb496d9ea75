"""What a turn costs PostgreSQL, counted on the wire."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import make_url

from tests.system import running, said, unique
from turnkeep.local.processes import LOOPBACK

WRITES = (b"INSERT", b"UPDATE", b"DELETE")


@asynccontextmanager
async def counting_proxy(port, counted):
    """Gives its port. The server ends each answer with ReadyForQuery, which also says if a transaction is open."""

    async def to_server(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def to_client(reader, writer):
        has_written = False
        while True:
            head = await reader.readexactly(5)
            body = await reader.readexactly(int.from_bytes(head[1:]) - 4)
            has_written |= head[:1] == b"C" and body.startswith(WRITES)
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


@pytest.mark.parametrize("retention", [None, timedelta(days=30)])
async def test_a_turn_with_a_reader_and_its_result_takes_15_round_trips_and_4_writes(settings_on, retention):
    settings, counted, turns = settings_on("postgres"), Counter(), []
    url = make_url(settings.database_url)
    async with counting_proxy(url.port, counted) as port:
        url = url.set(port=port, query={"sslmode": "disable", "gssencmode": "disable"})
        async with running(replace(settings, database_url=str(url))) as system:
            acme = await system.tenant(retention=retention)
            chat = await said(acme.as_person("kim"))
            for _ in range(10):
                counted.clear()
                turn = await chat.send(f"hold {(gate := unique('gate'))}")
                async for _ in turn.stream():
                    system.script.open(gate)  # the reader gets the first token apart from the rest, as in real use
                assert (await turn.result()).answer == "Thinking and done"
                turns.append((counted["round trips"], counted["write transactions"]))
            audited = await acme.audit(chat=chat.id)
    # New connections, the driver's preparing of statements, a watcher's
    # periodic look and the lists' publisher can only add to a turn's count.
    round_trips, writes = min(turns)
    assert 0 < round_trips <= 15 and 0 < writes <= 4, turns
    assert [(each.event, each.actor, each.details) for each in audited.rows] == 10 * [
        ("conversation.view", "kim", {"what": "answer"})
    ]
