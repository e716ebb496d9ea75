"""`/healthz`, `/readyz` and `/metrics` on a port of their own, with no need of the `http` extra."""

import asyncio
import json
import logging
import socket
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from turnkeep.core.refusals import Misconfigured
from turnkeep.local.processes import LOOPBACK
from turnkeep.ops.health import CHECK_SECONDS
from turnkeep.settings import environment

ADDRESS = "TURNKEEP_MONITOR_ADDRESS"

Check = Callable[[], Coroutine[Any, Any, dict[str, bool]]]

logger = logging.getLogger("turnkeep")


class _Quiet(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        pass


async def _alive() -> dict[str, bool]:
    return {"alive": True}


class _Probes:
    """Checks run on the event loop, so that a blocked loop fails them."""

    def __init__(self, ready: Check) -> None:
        self._checks: dict[str, Check] = {"/healthz": _alive, "/readyz": ready}
        self._loop, self._metrics = asyncio.get_running_loop(), make_wsgi_app()

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] == "/metrics":
            return self._metrics(request, respond)  # type: ignore[no-any-return]
        if (check := self._checks.get(request["PATH_INFO"])) is None:
            respond("404 Not Found", [])
            return []
        try:
            found = asyncio.run_coroutine_threadsafe(check(), self._loop).result(CHECK_SECONDS + 1)
        except TimeoutError:
            found = {"alive": False}
        respond("200 OK" if all(found.values()) else "503 Service Unavailable", [("Content-Type", "application/json")])
        return [json.dumps(found).encode()]


@asynccontextmanager
async def monitoring(ready: Check) -> AsyncIterator[None]:
    """Listen for the length of the block, if TURNKEEP_MONITOR_ADDRESS says where."""
    if not (address := environment().get(ADDRESS)):
        yield
        return
    host, _, port = address.rpartition(":")
    host = host.strip("[]") or LOOPBACK

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = make_server(host, int(port), _Probes(ready), Server, _Quiet)
    except (OSError, OverflowError, ValueError) as error:
        raise Misconfigured(f"{ADDRESS} must be a free PORT or HOST:PORT, and {address!r} is not: {error}.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), name="turnkeep-monitor", daemon=True).start()
        logger.info("Health and metrics are on %s, port %d", host, server.server_port)
        try:
            yield
        finally:
            await asyncio.to_thread(server.shutdown)
