"""Real servers that the tests start for themselves, on loopback."""

import asyncio
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from turnkeep.local.processes import LOOPBACK, child_process, free_port
from turnkeep.local.programs import conda_program

# PostgreSQL refuses to run as root, and the account that runs it instead cannot read root's cache folder.
AS_ROOT = os.geteuid() == 0
UNPRIVILEGED = {"user": "nobody", "group": 65534, "extra_groups": []} if AS_ROOT else {}
CACHE = Path("/var/cache/turnkeep") if AS_ROOT else None
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def program(name, package=None):
    """The path of a program: the one on PATH, else conda-forge's. For example `program("vault")`."""
    return Path(shutil.which(name) or from_conda_forge(name, package or name))


def from_conda_forge(name, package):
    # On a thread, so that it works with or without a running event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, conda_program(name, package=package, cache=CACHE)).result()


def postgres_bin():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return (debian[-1] if debian else from_conda_forge("initdb", "postgresql")).parent


class PostgresServer:
    def __init__(self, folder, settings):
        self.bin = postgres_bin()
        self.folder = folder
        self.data = folder / "data"
        self.log = folder / "postgres.log"
        self.port = free_port()
        self._settings = {"listen_addresses": LOOPBACK, "unix_socket_directories": "", "port": self.port, **settings}
        self._running = ExitStack()
        self._numbers = itertools.count(1)
        initdb = [self.bin / "initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8"]
        subprocess.run(
            [*initdb, "--no-locale", "--no-sync"], check=True, stdout=subprocess.DEVNULL, cwd=folder, **UNPRIVILEGED
        )

    def url(self, database="postgres"):
        return f"postgresql://postgres@{LOOPBACK}:{self.port}/{database}"

    @property
    def pid(self):
        return int((self.data / "postmaster.pid").read_text().split()[0])

    def start(self):
        """Start it, on the same port and with the same data as before."""
        command = [self.bin / "postgres", "-D", self.data, *(f"--{k}={v}" for k, v in self._settings.items())]
        log = self._running.enter_context(self.log.open("ab"))
        # SIGINT is PostgreSQL's fast shutdown, which does not wait for clients.
        self._running.enter_context(
            child_process(command, stop_signal=signal.SIGINT, stdout=log, stderr=log, cwd=self.folder, **UNPRIVILEGED)
        )
        with_retries = Retrying(
            retry=retry_if_exception_type(psycopg.OperationalError),
            wait=wait_fixed(0.05),
            stop=stop_after_delay(30),
            retry_error_callback=self._did_not_start,
        )
        with_retries(psycopg.connect, self.url()).close()

    def _did_not_start(self, _):
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log.read_text()}")

    def stop(self):
        self._running.close()

    def create_database(self, template="template1"):
        """The URL of a new database, which is empty by default."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)


@contextmanager
def postgres_server(*, fsync=False, **settings):
    """A running PostgreSQL. Benchmarks pass `fsync=True`; other keywords are server settings."""
    with tempfile.TemporaryDirectory(prefix="turnkeep-postgres-") as folder:
        if AS_ROOT:
            shutil.chown(folder, "nobody")
        server = PostgresServer(Path(folder), {"fsync": "on" if fsync else "off", "max_connections": 300, **settings})
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextmanager
def transaction_pooler(postgres):
    """Gives its port. All of its clients take turns on one server connection."""
    port, config = free_port(), postgres.folder / "pgbouncer.ini"
    config.write_text(
        f"[databases]\n* = host={LOOPBACK} port={postgres.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr={LOOPBACK}\nlisten_port={port}\nunix_socket_dir=\n"
        "auth_type=any\npool_mode=transaction\ndefault_pool_size=1\n"
    )
    with child_process([PGBOUNCER, config], stderr=-1, **UNPRIVILEGED) as process, process.stderr as log:
        assert any(b"process up" in line for line in log)
        yield port
