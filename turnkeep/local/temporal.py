"""A real Temporal server on loopback."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from temporalio.api.workflowservice.v1 import CountWorkflowExecutionsRequest
from temporalio.service import ConnectConfig, RPCError, ServiceClient

from turnkeep.core.refusals import Unavailable
from turnkeep.local.processes import LOOPBACK, child_process, free_port
from turnkeep.local.programs import find_program

START_SECONDS = 60

DYNAMIC_CONFIG = {
    # The default rate holds every turn at 100 ms.
    "history.transferProcessorMaxPollRPS": "1000",
    "system.enableActivityEagerExecution": "true",
    # A run is deleted only once its closing tasks are acknowledged, by default every 30 s.
    "history.transferProcessorUpdateAckInterval": '"1s"',
    "history.visibilityProcessorUpdateAckInterval": '"1s"',
    # Deletions that wait for that hold up one another, by a minute or more.
    "history.transferProcessorEnsureCloseBeforeDelete": "false",
}
NO_VERSION_CHECKS = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}


@dataclass(frozen=True)
class TemporalServer:
    address: str
    pid: int
    ui_url: str | None


@asynccontextmanager
async def temporal_server(
    *,
    db_file: Path | None = None,
    port: int | None = None,
    ui_port: int | None = None,
    extra_args: Sequence[str] = (),
    tuned: bool = True,
) -> AsyncIterator[TemporalServer]:
    """Run a server with the namespace `default`: in memory without `db_file`, and with its UI only given `ui_port`.

    Unless `tuned`, it has Temporal's default settings.
    """
    program = await find_program("temporal", package="temporalio-cli")
    port = free_port(port)
    command = [str(program), "server", "start-dev", "--ip", LOOPBACK, "--port", str(port), "--log-level", "error"]
    if ui_port is None:
        command += ["--headless"]
    else:
        ui_port = free_port(ui_port)
        command += ["--ui-port", str(ui_port)]
    if db_file:
        command += ["--db-filename", str(db_file)]
    for key, value in {"frontend.enableServerVersionCheck": "false", **(DYNAMIC_CONFIG if tuned else {})}.items():
        command += ["--dynamic-config-value", f"{key}={value}"]

    with (
        tempfile.TemporaryFile() as log,
        child_process([*command, *extra_args], stdout=log, stderr=log, env=os.environ | NO_VERSION_CHECKS) as process,
    ):
        address = f"{LOOPBACK}:{port}"
        if not await _comes_up(process, address):
            log.seek(0)
            raise Unavailable(f"The local Temporal server did not start: {log.read()[-2000:].decode(errors='replace')}")
        yield TemporalServer(address, process.pid, f"http://{LOOPBACK}:{ui_port}" if ui_port else None)


async def _comes_up(process: "subprocess.Popen[bytes]", address: str) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(START_SECONDS):
            while process.poll() is None:
                with suppress(RuntimeError, RPCError):
                    client = await ServiceClient.connect(ConnectConfig(address))
                    request = CountWorkflowExecutionsRequest(namespace="default")
                    await client.workflow_service.count_workflow_executions(request)
                    return True
                await asyncio.sleep(0.05)
    return False
