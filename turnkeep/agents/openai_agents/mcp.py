"""Connects the MCP servers that the user has not, for as long as any turn uses them."""

import asyncio
import contextvars
from collections.abc import Iterable

from agents.mcp import MCPServer


class _Connection:
    """A server must be left by the task that entered it, so each has a task of its own."""

    def __init__(self, server: MCPServer, previous: "_Connection | None") -> None:
        self.users = 0
        self.ready: asyncio.Future[Exception | None] = asyncio.Future()
        self.unused = asyncio.Event()
        self.task = asyncio.create_task(self._hold(server, previous), context=contextvars.Context())

    async def _hold(self, server: MCPServer, previous: "_Connection | None") -> None:
        if previous:
            await asyncio.wait([previous.task])
        try:
            await server.connect()  # type: ignore[no-untyped-call]
        except Exception as error:
            self.unused.set()
            self.ready.set_result(error)
        else:
            self.ready.set_result(None)
            try:
                await self.unused.wait()
            finally:
                await server.cleanup()  # type: ignore[no-untyped-call]
        finally:
            if _held.get(id(server)) is self:
                del _held[id(server)]


_held: dict[int, _Connection] = {}


class Connections:
    """Those that one attempt at a turn uses."""

    def __init__(self) -> None:
        self._used: set[_Connection] = set()

    async def open(self, servers: Iterable[MCPServer]) -> None:
        for server in servers:
            connection = _held.get(id(server))
            if connection is None and getattr(server, "session", True) is not None:
                continue
            if connection is None or connection.unused.is_set():
                connection = _held[id(server)] = _Connection(server, connection)
            if connection not in self._used:
                self._used.add(connection)
                connection.users += 1
            if error := await asyncio.shield(connection.ready):
                raise error

    async def release(self) -> None:
        for connection in self._used:
            connection.users -= 1
            if not connection.users:
                connection.unused.set()
        # A worker that shut down in the middle of closing would leave the server's process behind.
        if closing := [each.task for each in self._used if each.unused.is_set() and each.ready.done()]:
            await asyncio.wait(closing)
