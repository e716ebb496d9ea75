"""Runs the application on uvicorn, beside whatever else the process does."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from turnkeep.core.refusals import Misconfigured
from turnkeep.local.processes import LOOPBACK

SHUTDOWN_SECONDS = 5
"""How long open requests get. A reader whose stream is cut resumes it elsewhere."""

_STOPPING = "turnkeep.stopping"


class Stopping:
    """For responses that would otherwise never end."""

    def __init__(self) -> None:
        self.has_begun = False
        self._callbacks: set[Callable[[], None]] = set()

    @staticmethod
    def of(scope: Scope) -> "Stopping":
        """On another server than this module's, it never begins."""
        return scope.get(_STOPPING) or Stopping()

    @contextmanager
    def calling(self, callback: Callable[[], None]) -> Iterator[None]:
        self._callbacks.add(callback)
        try:
            yield
        finally:
            self._callbacks.discard(callback)

    def begin(self) -> None:
        self.has_begun = True
        for callback in self._callbacks:
            callback()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals are the process's business


@asynccontextmanager
async def serving(app: ASGIApp, host: str = LOOPBACK, port: int = 0) -> AsyncIterator[str]:
    """Serve for the length of the block, which gets the URL."""
    is_v6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise Misconfigured(f"Cannot listen on {host}, port {port}: {error}. Choose another.") from None
    stopping = Stopping()

    async def told_of_stopping(scope: Scope, receive: Receive, send: Send) -> None:
        scope[_STOPPING] = stopping
        await app(scope, receive, send)

    # uvicorn's access log has whole URLs, and those can hold a reason or a link's secret.
    config = uvicorn.Config(
        told_of_stopping,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = _Server(config)
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}"
        finally:
            stopping.begin()
            server.should_exit = True
            await task
