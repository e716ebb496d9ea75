import asyncio
import os
import re
import sys

import httpx2
import pytest

from tests.ops.codec_client import CodecServer
from tests.system import System, said
from turnkeep import Chats
from turnkeep.core.redaction import REDACTED


@pytest.mark.slow
async def test_dev_gives_temporal_ui_a_codec_that_shows_facts_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("TURNKEEP_", "TEMPORAL_"))]:
        monkeypatch.delenv(name)
    ports = ["--port", "0", "--ui-port", "0", "--http-port", "0"]
    dev = await asyncio.create_subprocess_exec(sys.executable, "-m", "turnkeep", "dev", *ports, stdout=-1)
    try:
        printed = (await dev.stdout.readuntil(b"Ready.")).decode()
        ui = re.search(r"Temporal UI +(\S+)", printed)[1]
        url, kims_token = re.search(r"kim +(\S+)/#token=(\S+)", printed).groups()
        http = httpx2.AsyncClient(headers={"Origin": ui}, trust_env=False, timeout=60)
        async with Chats.connect() as chats, http:
            chat = await said(chats.tenant("acme").as_person("kim"), "my secret")
            codec = CodecServer(System(chats.backend.settings, chats, None), http)
            payloads = await codec.sealed(chat)
            of_the_ui = (await http.get(f"{ui}/api/v1/settings")).json()["Codec"]["Endpoint"]
            for endpoint, text in ((of_the_ui, REDACTED), (f"{url}/codec/{kims_token}", "my secret")):
                http.base_url = endpoint
                assert (await codec.decode("unused", payloads))[0]["text"] == text
                assert (await codec.post("/decode", "unused", [])).headers["Access-Control-Allow-Origin"] == ui
    finally:
        dev.terminate()
        await dev.communicate()
    assert dev.returncode == 0
