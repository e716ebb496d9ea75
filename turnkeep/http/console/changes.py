"""The stream that tells a tab when to look again. It names subjects, and holds nothing of them."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

from fastapi import Request, Response
from msgspec import Struct

from turnkeep.core import limits
from turnkeep.core.refusals import Refused
from turnkeep.http.api.events import event_stream
from turnkeep.http.api.inputs import LinkSecret, Me
from turnkeep.http.api.routes import Routes
from turnkeep.http.auth import backend_of
from turnkeep.services.chats.reading import Reader
from turnkeep.services.lists import watching
from turnkeep.services.lists.watching import Look, Subject, Tab
from turnkeep.store.database import Store
from turnkeep.store.topics import ACCESS, STATE, split
from turnkeep.store.wakeups import Watch

GATHER_SECONDS = 0.25

routes = Routes("console")


class Changes(Struct):
    changed: list[Subject]
    """`me` stands for everything."""


@routes("GET", "/changes", responses={200: {}})
async def follow_changes(
    request: Request, me: Me, chat: str = "", requests: bool = False, link: LinkSecret = None
) -> Response:
    """`requests` is for the page that lists them."""
    await me.me()  # a refusal gets its status
    reader = Reader(me.actor, "")
    with suppress(Refused):  # the rest of the page stays current beside a mistyped address
        reader = Reader(me.actor, limits.chat_id(chat), link=link or None)
    backend = backend_of(request)
    return event_stream(request, _changes(backend.store, Tab(reader, backend.settings.task_queue, requests)))


async def _changes(store: Store, tab: Tab) -> AsyncGenerator[Changes]:
    topics = await store.read(watching.topics_of, tab)
    while True:
        with store.wakeups.watch(*topics) as watch:
            look = await store.read(watching.look, tab)
            if look.topics == topics:
                yield Changes(["me"])
            while look.topics == topics:
                await _until_in_doubt(store, tab, watch, look)
                before, look = look.seen, await store.read(watching.look, tab)
                changed = [subject for subject in before | look.seen if before.get(subject) != look.seen.get(subject)]
                if changed and look.topics == topics:
                    yield Changes(["me"] if "me" in changed else changed)
        topics = look.topics


async def _until_in_doubt(store: Store, tab: Tab, watch: Watch, look: Look) -> None:
    """Returns when what was seen may have changed."""
    with suppress(TimeoutError):
        async with asyncio.timeout(look.seconds and max(look.seconds, GATHER_SECONDS)):
            await asyncio.sleep(GATHER_SECONDS)
            while {split(topic)[0] for topic in await watch.woken()} <= {ACCESS, STATE}:
                if await store.read(watching.standing, tab) != look.standing:
                    return
