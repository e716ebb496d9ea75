"""Temporal's own TLS and API-key settings, through a gateway in front of the test's server."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import trustme
from hpack import Decoder

from tests.system import running, said
from turnkeep import Unavailable

PREFACE_BYTES, FRAME_HEAD_BYTES, HEADERS_FRAME = 24, 9, 1


@asynccontextmanager
async def gateway(upstream, authority):
    """Demands a client certificate, passes HTTP/2 on, and collects each call's headers."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("temporal.test").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    calls, tasks = [], []

    async def forward(reader, writer):
        decoder = Decoder()
        writer.write(await reader.readexactly(PREFACE_BYTES))
        while True:
            head = await reader.readexactly(FRAME_HEAD_BYTES)
            body = await reader.readexactly(int.from_bytes(head[:3]))
            if head[3] == HEADERS_FRAME:
                calls.append(dict(decoder.decode(body)))
            writer.write(head + body)

    async def backward(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def relay(from_client, to_client):
        tasks.append(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection(*upstream.split(":"))
        with suppress(asyncio.CancelledError):
            await asyncio.gather(
                forward(from_client, to_server), backward(from_server, to_client), return_exceptions=True
            )
        to_server.close()
        to_client.close()

    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as server:
        try:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", calls
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks)


async def test_tls_and_the_api_key_reach_every_call(temporal, settings_on, tmp_path):
    authority = trustme.CA()
    client = authority.issue_cert("worker.test")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with gateway(temporal.address, authority) as (address, calls):
        variables = {
            "TEMPORAL_ADDRESS": address,
            "TEMPORAL_API_KEY": "the-key",
            "TEMPORAL_TLS_SERVER_NAME": "temporal.test",
            "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(tmp_path / "ca.pem"),
            "TEMPORAL_TLS_CLIENT_CERT_DATA": client.cert_chain_pems[0].bytes().decode(),
            "TEMPORAL_TLS_CLIENT_KEY_DATA": client.private_key_pem.bytes().decode(),
        }
        async with running(settings_on("sqlite", temporal=variables)) as system:
            chat = await said((await system.tenant()).as_person("kim"))
            assert (await chat.facts()).state == "done"
        assert {"PollWorkflowTaskQueue", "ExecuteMultiOperation"} <= {call[":path"].split("/")[-1] for call in calls}
        assert {call.get("authorization") for call in calls} == {"Bearer the-key"}

        trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
        with pytest.raises(Unavailable, match=r"(?i)certificate"):
            async with running(settings_on("sqlite", temporal=variables)):
                pass
