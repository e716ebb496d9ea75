"""Which pages on other origins may call the API."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import FastAPI, Request
from starlette.middleware.cors import CORSMiddleware
from starlette.types import Receive, Scope, Send

from turnkeep.core.refusals import Forbidden, Misconfigured


def origin(url: str, whose: str, example: str) -> str:
    """As a browser spells it."""
    with suppress(ValueError):
        parts = urlsplit(url.strip().lower())
        if (usual := {"http": 80, "https": 443}.get(parts.scheme)) and parts.hostname and "*" not in parts.netloc:
            return f"{parts.scheme}://{parts.netloc.removesuffix(f':{usual}')}"
    raise Misconfigured(f"{url!r} is not {whose} origin. Give one such as {example}.")


class _ApiCors(CORSMiddleware):
    """Pages get the API, and neither the console's sign-in nor the codec server."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].removeprefix(scope.get("root_path", "")).startswith("/v1/"):
            await super().__call__(scope, receive, send)
        else:
            await self.app(scope, receive, send)


def allow_origins(app: FastAPI, urls: Sequence[str], *, with_cookies: bool) -> None:
    app.state.origins = [origin(url, "a page's", "https://shop.example.com") for url in urls]
    if urls:
        app.add_middleware(
            _ApiCors,
            allow_origins=app.state.origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=with_cookies,
            expose_headers=["Retry-After", "Content-Disposition"],
        )


def refuse_other_sites(request: Request) -> None:
    """An application's own sign-in may be a cookie, which a browser also sends with a form on another site."""
    is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if is_foreign and request.method != "GET" and request.headers.get("origin") not in request.app.state.origins:
        raise Forbidden("A page on another origin made this request. Name that origin in `cors_origins`.")
