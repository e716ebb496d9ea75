"""`turnkeep serve`."""

import asyncio
import logging
from functools import partial
from typing import Annotated

import typer

from turnkeep.cli.command import command
from turnkeep.cli.dev import until_signalled
from turnkeep.cli.dev_http import HTTP_PORT, NEEDS_EXTRA, CorsOrigins, has_http_extra
from turnkeep.cli.output import Output
from turnkeep.core.refusals import Misconfigured
from turnkeep.local.processes import LOOPBACK

commands = typer.Typer()


@command(commands, json=False)
def serve(
    out: Output,
    host: Annotated[str, typer.Option(help="The address to listen on. Put TLS in front of any other.")] = LOOPBACK,
    port: Annotated[int, typer.Option(help="The port to listen on.")] = HTTP_PORT,
    cors_origin: CorsOrigins = None,
    ui_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Where Temporal UI is served. Repeat it for more.")
    ] = None,
    tokens_in_urls: Annotated[
        bool, typer.Option("--tokens-in-urls", help="Serve the codec at /codec/TOKEN too, for a UI with no login.")
    ] = False,
) -> None:
    """Serve the console, the HTTP API and Temporal's codec server, until SIGTERM or Ctrl-C."""
    import uvloop

    from turnkeep.ops.logs import start_logging

    if not has_http_extra():
        raise Misconfigured(NEEDS_EXTRA)
    start_logging()
    uvloop.run(until_signalled(_serve(host.strip(), port, cors_origin or [], ui_origin or [], tokens_in_urls)))


async def _serve(host: str, port: int, cors_origins: list[str], ui_origins: list[str], tokens_in_urls: bool) -> None:
    from turnkeep.client.chats import Chats
    from turnkeep.http.app import create_app
    from turnkeep.http.server import serving
    from turnkeep.ops.collector import ease_collector
    from turnkeep.ops.health import readiness
    from turnkeep.ops.monitor import monitoring

    async with (
        Chats.connect() as chats,
        monitoring(partial(readiness, chats.backend)),
        serving(
            create_app(chats, cors_origins=cors_origins, ui_origins=ui_origins, tokens_in_urls=tokens_in_urls),
            host or LOOPBACK,
            port,
        ) as url,
    ):
        ease_collector()
        logging.getLogger("turnkeep").info("Serving on %s", url)
        await asyncio.Future()
