"""The chat console: static files, signing in and out, and its stream of changes."""

from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from turnkeep.http import cookies
from turnkeep.http.auth import Bearer, bearer_token
from turnkeep.http.console import changes

_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "font", "connect")),
    "img-src 'self' blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types dompurify",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-cache",
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


_files = _Files(directory=Path(__file__).with_name("static"))
_router = APIRouter(include_in_schema=False)


@_router.api_route("/", methods=["GET", "HEAD"])
async def page(request: Request) -> Response:
    return await _files.get_response("index.html", request.scope)


@_router.post("/session")
async def sign_in(request: Request, response: Response, _: Bearer) -> dict[str, str]:
    response.headers["Cache-Control"] = "no-store"
    return {"key": cookies.remember(request, response, bearer_token(request) or "")}


@_router.delete("/session", status_code=204)
async def sign_out(request: Request, response: Response) -> None:
    cookies.forget(request, response)


def add_console(app: FastAPI) -> None:
    app.include_router(_router)
    app.include_router(changes.routes.router, include_in_schema=False)
    app.mount("/static", _files)


def sign_in_link(url: str, token: str) -> str:
    """The token is in the fragment, which browsers send to no server."""
    return f"{url}/#token={token}"
