import asyncio
import json
import os
import signal
import socket
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from tests.system import environment, eventually, said, unique
from turnkeep import Chats, cli
from turnkeep.codecs.root import generate_root_key
from turnkeep.http.app import create_app
from turnkeep.local.processes import free_port


class Process:
    def __init__(self, process, http, monitor_port):
        self.process, self.http, self.monitor = process, http, f"http://127.0.0.1:{monitor_port}"

    async def readiness_is(self, status):
        async def check():
            assert self.process.returncode is None, await self.process.stderr.read()
            with suppress(httpx2.TransportError):
                return (await self.http.get(f"{self.monitor}/readyz")).status_code == status

        return await eventually(check, 90)

    async def metrics(self):
        families = text_string_to_metric_families((await self.http.get(f"{self.monitor}/metrics")).text)
        return {
            (sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples
        }

    async def logs(self):
        _, printed = await self.process.communicate()
        assert self.process.returncode == 0, printed
        return [json.loads(line) for line in printed.splitlines()]


@asynccontextmanager
async def started(settings, *arguments):
    port = free_port()
    env = os.environ | environment(settings) | {"TURNKEEP_MONITOR_ADDRESS": str(port)}
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, env=env, stderr=-1)
    try:
        async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
            made = Process(process, http, port)
            await made.readiness_is(200)
            yield made
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def test_a_worker_is_watched_without_content_and_finishes_its_turn_on_sigterm(settings_on, tmp_path):
    settings = settings_on("sqlite")
    async with started(settings, Path(__file__).with_name("deployed.py")) as worker, Chats.connect(settings) as chats:
        acme = chats.tenant("acme")
        await acme.configure()
        await acme.put_person("kim", content=True)
        await said(acme.as_person("kim"), "fail swordfish", agent="careless")
        turn = await acme.as_person("kim").start("careless", f"await {tmp_path / 'go'}")
        assert (await anext(turn.stream())).text == "Begun"

        metrics = await worker.metrics()
        assert metrics["turnkeep_turns_running",] == 1
        assert metrics["turnkeep_commands_total", "turn", "applied"] == 2
        assert metrics["turnkeep_turn_seconds_count", "careless", "failed"] == 1
        assert not any(word in str(metrics) for word in ("swordfish", "kim", "acme", turn.chat_id))

        worker.process.send_signal(signal.SIGTERM)
        await worker.readiness_is(503)
        assert (await worker.http.get(f"{worker.monitor}/healthz")).status_code == 200
        (tmp_path / "go").touch()
        logs = await worker.logs()
        assert (await turn.result()).answer == "Begun and finished"

    assert "swordfish" not in str(logs)
    by_logger = {line["logger"]: line for line in logs}
    assert by_logger["library"]["message"] == "Handling %s"
    assert {"py.warnings", "turnkeep"} <= by_logger.keys()
    [failure] = by_logger["temporalio.activity"]["exceptions"]
    assert (failure["type"], failure["frames"][-1].endswith("in careless")) == ("ValueError", True)


async def run_cli(env, *arguments):
    return await asyncio.to_thread(CliRunner().invoke, cli.app, arguments, env=env)


@pytest.mark.slow
async def test_serve_takes_the_clis_tokens_and_logs_routes_rather_than_urls(sqlite_system):
    acme, port = await sqlite_system.tenant(), free_port()
    env = environment(sqlite_system.settings) | {"TURNKEEP_TENANT": acme.name}
    token = (await run_cli(env, "token", "create", "--person", "kim", "--expires", "1h")).stdout.strip()
    async with started(sqlite_system.settings, "-m", "turnkeep", "serve", "--port", str(port)) as server:
        url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}

        async def decode():
            return (await server.http.post(f"{url}/decode?reason=swordfish", json={}, headers=headers)).status_code

        assert (await server.http.get(f"{url}/readyz")).json() == {"database": True, "temporal": True}
        assert (await server.http.get(f"{url}/swordfish")).status_code == 404
        assert await decode() == 200
        [listed] = json.loads((await run_cli(env, "token", "list", "--json")).stdout)["rows"]
        assert (await run_cli(env, "token", "revoke", listed["id"])).exit_code == 0
        assert await decode() == 401
        assert (await server.metrics())["turnkeep_http_seconds_count", "/decode", "401"] == 1
        server.process.send_signal(signal.SIGTERM)
        logs = await server.logs()
    requests = [(line["route"], line["status"]) for line in logs if "route" in line]
    assert requests == [("other", 404), ("/decode", 200), ("/decode", 401)]
    assert f"Serving on {url}" in str(logs)
    assert not any(word in str(logs) for word in ("swordfish", token))


@pytest.fixture
def closed():
    """An address that the test holds, and at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


async def test_a_server_without_temporal_is_alive_and_not_ready(sqlite_system, closed):
    settings = replace(sqlite_system.settings, temporal={"TEMPORAL_ADDRESS": closed})
    async with Chats.connect(settings) as chats:
        http = httpx2.AsyncClient(transport=httpx2.ASGITransport(create_app(chats)), base_url="http://localhost")
        assert (await http.get("/healthz")).status_code == 200
        ready = await http.get("/readyz")
    assert (ready.status_code, ready.json()) == (503, {"database": True, "temporal": False})


async def test_the_doctor_names_what_is_wrong(sqlite_system, tmp_path, closed):
    healthy = environment(sqlite_system.settings)
    (tmp_path / "empty.db").touch()
    for changed, wanted in [
        ({}, {}),
        (
            {"TURNKEEP_ROOT_KEY": generate_root_key(), "TURNKEEP_TASK_QUEUE": unique("idle")},
            {"root key": "not the one", "workers": "No worker polls"},
        ),
        (
            {"TURNKEEP_DATABASE_URL": f"sqlite:///{tmp_path}/empty.db", "TEMPORAL_NAMESPACE": "missing"},
            {"schema": "turnkeep migrate", "temporal": "TEMPORAL_NAMESPACE"},
        ),
        (
            {
                "TURNKEEP_DATABASE_URL": f"postgresql://me:swordfish@{closed}/chats",
                "TURNKEEP_ROOT_KEY": "swordfish",
                "TEMPORAL_ADDRESS": closed,
            },
            {"database": "out of reach", "root key": "malformed", "temporal": closed},
        ),
    ]:
        result = await run_cli(healthy | changed, "doctor", "--json")
        findings = json.loads(result.stdout)
        failed = {finding["part"]: finding["detail"] for finding in findings if finding["status"] == "failed"}
        assert failed.keys() == wanted.keys(), findings
        assert all(cause in failed[part] for part, cause in wanted.items()), findings
        assert (result.exit_code, "swordfish" in result.output) == (3 if wanted else 0, False)
