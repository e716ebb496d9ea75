"""Health, readiness, and a record of each request that holds its route rather than its URL."""

import logging
import time

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnkeep.http.auth import backend_of
from turnkeep.ops import health, metrics

logger = logging.getLogger("turnkeep.http")

_router = APIRouter(include_in_schema=False)
_PROBES = ("/healthz", "/readyz")


@_router.get("/healthz")
async def alive() -> dict[str, bool]:
    return {"alive": True}


@_router.get("/readyz")
async def ready(request: Request) -> Response:
    found = await health.readiness(backend_of(request))
    return JSONResponse(found, 200 if all(found.values()) else 503)


class _Recorded:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PROBES:
            return await self._app(scope, receive, send)
        began, has_answered = time.perf_counter(), False

        def record(status: int) -> None:
            route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - began
            metrics.count_request(route, status, seconds)
            facts = {"method": scope["method"], "route": route, "status": status, "seconds": round(seconds, 4)}
            logger.info("Request", extra={"facts": facts})

        async def sending(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered = True
                record(message["status"])
            await send(message)

        try:
            return await self._app(scope, receive, sending)
        except Exception:
            if not has_answered:
                record(500)
            raise


def add_monitoring(app: FastAPI) -> None:
    app.include_router(_router)
    app.add_middleware(_Recorded)
