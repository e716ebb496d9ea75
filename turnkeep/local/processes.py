"""Child servers that never outlive the process that started them."""

import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from signal import SIGTERM, Signals
from typing import Any

from turnkeep.core.refusals import Misconfigured

LOOPBACK = "127.0.0.1"
GRACE_SECONDS = 10


def free_port(wanted: int | None = None) -> int:
    """The wanted loopback port if nothing listens on it, or any free one if none is wanted."""
    try:
        with socket.create_server((LOOPBACK, wanted or 0)) as probe:
            # A connection that the probe's side closes first lingers, and keeps the port from whoever asks for any.
            with socket.create_connection(probe.getsockname()):
                probe.accept()[0].close()
            return int(probe.getsockname()[1])
    except (OSError, OverflowError):
        raise Misconfigured(f"Port {wanted} is in use or not allowed. Stop what uses it, or choose another.") from None


@contextmanager
def child_process(
    command: Sequence[str | Path], *, stop_signal: Signals = SIGTERM, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a server for the length of the block. `options` go to `subprocess.Popen`."""
    # In a session of its own, so that on Ctrl-C its clients can shut down before it does.
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    # If this process is killed outright, the pipe closes and the watchdog stops the server.
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read _; kill -s {stop_signal.name.removeprefix('SIG')} {process.pid}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield process
        finally:
            try:
                process.send_signal(stop_signal)
                process.wait(GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                pass
            finally:
                process.kill()
                watchdog.kill()
                process.wait()
