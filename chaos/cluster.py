"""Temporal, PostgreSQL and worker processes on loopback, and the ways to break each of them."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from subprocess import Popen

import psycopg

from chaos import witness
from tests.servers import PostgresServer, postgres_server
from tests.system import environment
from turnkeep import Settings
from turnkeep.codecs.root import generate_root_key
from turnkeep.local.processes import LOOPBACK, child_process, free_port
from turnkeep.local.temporal import temporal_server
from turnkeep.store.schema import migrate


class Cluster:
    def __init__(self, folder: Path, postgres: PostgresServer) -> None:
        self.folder, self.postgres, self.witness = folder, postgres, folder / "witness"
        self.witness.touch()
        self._port = free_port()
        self.settings = self.new_settings()
        self.workers: list[Popen[bytes]] = []
        self._temporal, self._temporal_pid = AsyncExitStack(), 0
        self._processes: dict[int, ExitStack] = {}
        self._started = 0
        self.release = 0
        """That of the workers which start from now on."""

    def new_settings(self) -> Settings:
        """A migrated database with its own key and task queue."""
        migrate(url := self.postgres.create_database())
        address = {"TEMPORAL_ADDRESS": f"{LOOPBACK}:{self._port}"}
        return Settings(
            database_url=url, root_key=generate_root_key(), task_queue=url.rpartition("/")[2], temporal=address
        )

    async def start_temporal(self) -> None:
        server = temporal_server(db_file=self.folder / "temporal.db", port=self._port)
        self._temporal_pid = (await self._temporal.enter_async_context(server)).pid

    async def kill_temporal(self) -> None:
        if self._temporal_pid:
            os.kill(self._temporal_pid, signal.SIGKILL)
        self._temporal_pid = 0
        await self._temporal.aclose()

    def _postmaster(self) -> int:
        return int((self.postgres.data / "postmaster.pid").read_text().split()[0])

    async def start_postgres(self) -> None:
        await asyncio.to_thread(self.postgres.start)

    async def crash_postgres(self) -> None:
        """With no checkpoint, so that it has to recover from its log."""
        os.kill(self._postmaster(), signal.SIGQUIT)
        await asyncio.to_thread(self.postgres.stop)

    @contextmanager
    def frozen_postgres(self) -> Iterator[None]:
        with psycopg.connect(self.postgres.url()) as connection:
            backends = connection.execute("SELECT pid FROM pg_stat_activity WHERE pid != pg_backend_pid()").fetchall()
        with frozen(self._postmaster(), *(pid for (pid,) in backends)):
            yield

    async def start_worker(self) -> None:
        self._started += 1
        log, stack = self.folder / f"worker-{self._started}.log", ExitStack()
        ours = {name: value for name, value in os.environ.items() if not name.startswith(("TURNKEEP_", "TEMPORAL_"))}
        env = ours | environment(self.settings) | {witness.FILE_SETTING: str(self.witness)}
        env[witness.RELEASE_SETTING] = str(self.release)
        command, root = [sys.executable, "-m", "chaos.worker"], Path(__file__).parent.parent
        with log.open("wb") as output:
            process = stack.enter_context(
                child_process(command, stop_signal=signal.SIGKILL, env=env, cwd=root, stdout=output, stderr=output)
            )
        self._processes[process.pid] = stack
        while b"Serving" not in log.read_bytes():
            if process.poll() is not None:
                raise RuntimeError(f"A worker did not start:\n{log.read_text()}")
            await asyncio.sleep(0.05)
        self.workers.append(process)

    def kill_worker(self, worker: "Popen[bytes]") -> None:
        if worker.poll() is not None:
            raise RuntimeError(f"Worker {worker.pid} had ended by itself, with status {worker.returncode}.")
        self.workers.remove(worker)
        self._processes.pop(worker.pid).close()

    async def stop_worker(self, worker: "Popen[bytes]") -> None:
        """As a deploy does: its running turns get time to finish."""
        self.workers.remove(worker)
        worker.terminate()
        if status := await asyncio.to_thread(worker.wait, 120):
            raise RuntimeError(f"Worker {worker.pid} stopped with status {status}.")
        self._processes.pop(worker.pid).close()

    async def close(self) -> None:
        for stack in self._processes.values():
            stack.close()
        await self.kill_temporal()


@contextmanager
def frozen(*pids: int) -> Iterator[None]:
    def send(number: signal.Signals) -> None:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


@asynccontextmanager
async def running_cluster(folder: Path, workers: int) -> AsyncIterator[Cluster]:
    with postgres_server(fsync=True) as postgres:
        cluster = Cluster(folder, postgres)
        try:
            await cluster.start_temporal()
            await asyncio.gather(*(cluster.start_worker() for _ in range(workers)))
            yield cluster
        finally:
            await cluster.close()
