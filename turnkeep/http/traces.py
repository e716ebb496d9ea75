"""Continues the trace that a request's `traceparent` header names."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from turnkeep.tracing import Tracing


class JoinTraces:
    def __init__(self, app: ASGIApp, tracing: Tracing) -> None:
        self._app, self._tracing = app, tracing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._tracing.joining(Headers(scope=scope).get("traceparent") if scope["type"] == "http" else None):
            await self._app(scope, receive, send)
