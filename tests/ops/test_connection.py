"""Temporal's own TLS and API-key settings, through a gateway in front of the test's server."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import trustme
from hpack import Decoder

from tests.system import environment, running, said
from turnkeep import Chats, Unavailable
from turnkeep.ops.doctor import examine
from turnkeep.ops.health import readiness

PREFACE_BYTES, FRAME_HEAD_BYTES, HEADERS_FRAME = 24, 9, 1


@asynccontextmanager
async def gateway(upstream, authority, hang_up_at=()):
    """Demands a client certificate, passes HTTP/2 on, and collects each call's headers.

    It ends the connection at a call of a method in the set `hang_up_at`, which it then takes out.
    """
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
                if (method := calls[-1][":path"].split("/")[-1]) in hang_up_at:
                    hang_up_at.remove(method)
                    return writer.close()
            writer.write(head + body)

    async def backward(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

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


def variables_for(address, authority, tmp_path):
    client = authority.issue_cert("worker.test")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return {
        "TEMPORAL_ADDRESS": address,
        "TEMPORAL_API_KEY": "the-key",
        "TEMPORAL_TLS_SERVER_NAME": "temporal.test",
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(tmp_path / "ca.pem"),
        "TEMPORAL_TLS_CLIENT_CERT_DATA": client.cert_chain_pems[0].bytes().decode(),
        "TEMPORAL_TLS_CLIENT_KEY_DATA": client.private_key_pem.bytes().decode(),
    }


async def test_tls_and_the_api_key_reach_every_call(temporal, settings_on, tmp_path):
    authority = trustme.CA()
    async with gateway(temporal.address, authority) as (address, calls):
        variables = variables_for(address, authority, tmp_path)
        async with running(settings_on("sqlite", temporal=variables)) as system:
            chat = await said((await system.tenant()).as_person("kim"))
            assert (await chat.facts()).state == "done"
        assert {"PollWorkflowTaskQueue", "ExecuteMultiOperation"} <= {call[":path"].split("/")[-1] for call in calls}
        assert {call.get("authorization") for call in calls} == {"Bearer the-key"}

        trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
        with pytest.raises(Unavailable, match=r"(?i)certificate"):
            async with running(settings_on("sqlite", temporal=variables)):
                pass


async def test_health_and_doctor_outlast_a_connection_that_the_server_ends(
    temporal, settings_on, tmp_path, monkeypatch
):
    authority, hang_up_at = trustme.CA(), {"DescribeNamespace", "DescribeTaskQueue"}
    async with gateway(temporal.address, authority, hang_up_at) as (address, _):
        settings = settings_on("sqlite", temporal=variables_for(address, authority, tmp_path))
        async with Chats.connect(settings) as chats:
            assert (await readiness(chats.backend))["temporal"]
        for name, value in environment(settings).items():
            monkeypatch.setenv(name, value)
        found = {each.part: each.detail for each in await examine()}
    assert found["workers"].startswith("No worker polls") and not hang_up_at
