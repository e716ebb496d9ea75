"""The HTTP server of `turnkeep dev`, and the tokens with which Temporal UI and the demo's people reach it."""

import json
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from turnkeep.core.refusals import NotFound
from turnkeep.local.processes import LOOPBACK

if TYPE_CHECKING:
    from turnkeep.client.chats import Chats
    from turnkeep.local.folder import DevFolder

HTTP_PORT = 8080
NEEDS_EXTRA = "The console, the HTTP API and the codec server need the extra `http`: pip install 'turnkeep[http]'"

CorsOrigins = Annotated[
    list[str] | None, typer.Option(metavar="URL", help="Let pages of this origin call the API. Repeat it for more.")
]

_UI_SERVICE, _TOKENS = "temporal-ui", "tokens.json"


def has_http_extra() -> bool:
    return find_spec("fastapi") is not None


def _kept_tokens(folder: "DevFolder") -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder.path / _TOKENS).read_bytes()))
    return {}


async def ui_arguments(folder: "DevFolder", port: int) -> list[str]:
    """Make the tokens that are missing, and point Temporal UI at the codec server.

    The UI has no login and tells its codec's URL to whoever asks, so the token in that URL sees facts alone.
    """
    from turnkeep.client.chats import Chats
    from turnkeep.demo.tenant import PEOPLE, demo_tenant
    from turnkeep.services.access import tokens

    async with Chats.connect(via="cli") as chats:
        tenant, store = await demo_tenant(chats), chats.backend.store
        kept = {name: its for name, its in _kept_tokens(folder).items() if await store.read(tokens.holder, its, "")}
        if _UI_SERVICE not in kept:
            await tenant.put_service(_UI_SERVICE, role="reader", content=False)
            kept[_UI_SERVICE] = (await tenant.create_token(service=_UI_SERVICE, label="turnkeep dev")).secret
        for person in PEOPLE.keys() - kept.keys():
            with suppress(NotFound):  # they have been removed
                kept[person] = (await tenant.create_token(person=person, label="turnkeep dev")).secret
    folder.write_settings(_TOKENS, kept)
    return ["--ui-codec-endpoint", f"http://{LOOPBACK}:{port}/codec/{kept[_UI_SERVICE]}"]


@asynccontextmanager
async def dev_server(
    chats: "Chats", folder: "DevFolder", ui_url: str, port: int, cors_origins: Sequence[str]
) -> AsyncIterator[list[str]]:
    """The block gets the lines for `dev`'s summary."""
    from turnkeep.demo.tenant import PEOPLE
    from turnkeep.http.app import create_app
    from turnkeep.http.console import sign_in_link
    from turnkeep.http.server import serving

    logging.getLogger("turnkeep.http").setLevel(logging.WARNING)
    kept = _kept_tokens(folder)
    app = create_app(
        chats,
        cors_origins=cors_origins,
        ui_origins=[ui_url, ui_url.replace(LOOPBACK, "localhost")],
        tokens_in_urls=True,
    )
    async with serving(app, LOOPBACK, port) as url:
        links = [f"  {person:5}{sign_in_link(url, kept[person])}" for person in PEOPLE if person in kept]
        yield [f"The console, the API and the codec server are at {url}. Sign in as:", *links]
