"""What a file of the largest size adds to the HTTP server's memory. It reads /proc, so it needs Linux."""

import os
import re
import tempfile
from pathlib import Path

import httpx2
from tenacity import AsyncRetrying, stop_after_delay, wait_fixed

from benchmarks.rig import person_in, process, rig, table, timed
from tests.files.agents import Eyes, files_app
from tests.files.s3 import s3_server
from tests.system import running
from turnkeep.core.limits import FILE_BYTES, MIB
from turnkeep.local.processes import LOOPBACK, free_port

BOUND_MB = 20


def _megabytes(server, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) * 1024 / 1e6


async def _measure(settings):
    port = free_port()
    variables = {"TURNKEEP_FILES_URL": settings.files_url or ""}
    with process(settings, "-m", "turnkeep", "serve", "--port", str(port), **variables) as server:
        async with running(settings, files_app(Eyes())) as system:
            kim = await person_in(system.chats)
            token = await system.chats.tenant("bench").create_token(person="kim")
            options = {"headers": {"Authorization": f"Bearer {token.secret}"}, "timeout": 120, "trust_env": False}
            async with httpx2.AsyncClient(base_url=f"http://{LOOPBACK}:{port}/v1", **options) as http:
                async for attempt in AsyncRetrying(wait=wait_fixed(0.2), stop=stop_after_delay(120), reraise=True):
                    with attempt:
                        (await http.get("/agents")).raise_for_status()
                await _up_and_down(http, kim, server, b"A warm-up")
                Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # starts the peak afresh
                return await _up_and_down(http, kim, server, os.urandom(FILE_BYTES))


async def _up_and_down(http, kim, server, data):
    """Both peaks are counted from the memory that the server had before the upload."""
    before, found = _megabytes(server, "VmRSS"), {}

    async def upload():
        found["id"] = (await http.post("/files", content=data)).raise_for_status().json()["id"]

    async def download():
        assert (await http.get(f"/chats/{done.chat_id}/files/{found['id']}")).content == data

    up, after_up = await timed(upload()), _megabytes(server, "VmHWM") - before
    done = await (await kim.start("support", files=[found["id"]])).result()
    down, after_down = await timed(download()), _megabytes(server, "VmHWM") - before
    return after_up, after_down, up / 1000, down / 1000


async def main():
    async with rig() as servers:
        with tempfile.TemporaryDirectory() as folder, s3_server(Path(folder)) as s3:
            places = {name: servers.settings(name) for name in ("SQLite", "PostgreSQL")}
            places["MinIO"] = servers.settings("PostgreSQL", files_url=s3.url)
            rows = [(name, *await _measure(settings)) for name, settings in places.items()]
    head = f"{FILE_BYTES // MIB} MiB in", "MB added by the upload", "and the download", "seconds up", "seconds down"
    table(head, rows)
    assert max(row[2] for row in rows) < BOUND_MB, f"A file added {BOUND_MB} MB or more to the server's memory."
