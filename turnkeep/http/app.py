"""The ASGI application."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version

from fastapi import FastAPI, Request

from turnkeep.client.chats import Chats
from turnkeep.client.session import Session
from turnkeep.http.api import add_api
from turnkeep.http.body_limit import BodyLimit
from turnkeep.http.codec import add_codec_server
from turnkeep.http.console import add_console
from turnkeep.http.front_ends import ag_ui, ai_sdk
from turnkeep.http.identity import IdentityProvider
from turnkeep.http.monitoring import add_monitoring
from turnkeep.http.origins import allow_origins
from turnkeep.http.problems import answer_with_problems
from turnkeep.http.traces import JoinTraces


def create_app(
    chats: Chats,
    *,
    authenticate: Callable[[Request], Awaitable[Session | None]] | None = None,
    cors_origins: Sequence[str] = (),
    ui_origins: Sequence[str] = (),
    tokens_in_urls: bool = False,
) -> FastAPI:
    """Pages may call the API from `cors_origins`, and Temporal UI the codec server from `ui_origins`.

    `authenticate` says who makes a request, in place of tokens. The application is then the API alone.
    """
    app = FastAPI(
        title="turnkeep",
        version=version("turnkeep"),
        docs_url=None,  # both pages load scripts from other hosts
        redoc_url=None,
        # Its spans and records hold URLs and exceptions' text.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.chats, app.state.authenticate = chats, authenticate
    app.state.identity_provider = IdentityProvider.from_env()
    app.add_middleware(BodyLimit)
    app.add_middleware(JoinTraces, chats.backend.tracing)
    answer_with_problems(app)
    add_api(app)
    for protocol in (ai_sdk, ag_ui):
        app.include_router(protocol.routes.router)
    allow_origins(app, cors_origins, with_cookies=authenticate is not None)
    if authenticate is None:
        add_console(app)
        add_codec_server(app, ui_origins, tokens_in_urls=tokens_in_urls)
        add_monitoring(app)
    return app
