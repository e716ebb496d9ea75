"""The limit on a request's body."""

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from turnkeep.core.limits import MIB
from turnkeep.core.refusals import TooLarge
from turnkeep.http.problems import problem

BODY_BYTES = 9 * MIB
"""Room for the largest message with every letter escaped for JSON, and then in base64."""
FRONT_END_BYTES = 32 * MIB
"""By default a front-end library posts the whole conversation, with its pictures."""
_FRONT_ENDS = ("/v1/ai-sdk/", "/v1/ag-ui/")
_UPLOADS = "/v1/files"
"""It streams, and has the limit of a file."""


class BodyLimit:
    """Starlette's limit, which by itself answers a declared length in plain text."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        limit = FRONT_END_BYTES if path.startswith(_FRONT_ENDS) else BODY_BYTES
        if scope["type"] != "http" or path == _UPLOADS:
            await self._app(scope, receive, send)
        elif int(Headers(scope=scope).get("content-length", 0)) > limit:
            detail = f"The request's body is over the limit of {limit // MIB} MiB. Send less."
            await problem(TooLarge.status, TooLarge.code, detail)(scope, receive, send)
        else:
            await RequestBodyLimitMiddleware(self._app, limit)(scope, receive, send)
