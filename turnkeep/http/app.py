"""The ASGI application."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI

from turnkeep.client.chats import Chats
from turnkeep.http.api import add_api
from turnkeep.http.body_limit import BodyLimit
from turnkeep.http.codec import add_codec_server
from turnkeep.http.console import add_console
from turnkeep.http.identity import IdentityProvider
from turnkeep.http.monitoring import add_monitoring
from turnkeep.http.problems import answer_with_problems
from turnkeep.http.traces import JoinTraces


def create_app(chats: Chats, *, ui_origins: Sequence[str] = (), tokens_in_urls: bool = False) -> FastAPI:
    """Temporal UI may call the codec server from `ui_origins`."""
    app = FastAPI(
        title="turnkeep",
        version=version("turnkeep"),
        docs_url=None,  # both pages load scripts from other hosts
        redoc_url=None,
        # Its spans and records hold URLs and exceptions' text.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.chats = chats
    app.state.identity_provider = IdentityProvider.from_env()
    app.add_middleware(BodyLimit)
    app.add_middleware(JoinTraces, chats.backend.tracing)
    answer_with_problems(app)
    add_api(app)
    add_console(app)
    add_codec_server(app, ui_origins, tokens_in_urls=tokens_in_urls)
    add_monitoring(app)
    return app
