"""Runs the application on uvicorn, beside whatever else the process does."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from turnkeep.core.refusals import Misconfigured
from turnkeep.local.processes import LOOPBACK

SHUTDOWN_SECONDS = 5
"""How long open requests get. A reader whose stream is cut resumes it elsewhere."""

_STOPPING = "turnkeep.stopping"


def is_stopping(scope: Scope) -> bool:
    """For a response that would otherwise never end."""
    return _STOPPING in scope and scope[_STOPPING].is_set()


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
    stopping = asyncio.Event()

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
            stopping.set()
            server.should_exit = True
            await task
