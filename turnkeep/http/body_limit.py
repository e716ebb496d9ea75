"""The limit on a request's body."""

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from turnkeep.core.limits import MIB
from turnkeep.core.refusals import TooLarge
from turnkeep.http.problems import problem

BODY_BYTES = 9 * MIB
"""Room for the largest message with every letter escaped for JSON, and then in base64."""
_UPLOADS = "/v1/files"
"""It streams, and has the limit of a file."""


class BodyLimit(RequestBodyLimitMiddleware):
    """Starlette's limit, which by itself answers a declared length in plain text."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__(app, BODY_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].removeprefix(scope.get("root_path", "")) == _UPLOADS:
            await self.app(scope, receive, send)
        elif scope["type"] == "http" and int(Headers(scope=scope).get("content-length", 0)) > BODY_BYTES:
            detail = f"The request's body is over the limit of {BODY_BYTES // MIB} MiB. Send less."
            await problem(TooLarge.status, TooLarge.code, detail)(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)
