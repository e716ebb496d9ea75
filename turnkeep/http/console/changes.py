"""The stream that tells a tab when to look again. It names subjects, and holds nothing of them."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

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
from turnkeep.services.lists.watching import Subject
from turnkeep.transport.backend import Backend

LOOK_SECONDS = 5.0
"""For what no wake-up announces: expiry, erasure, a change of access, and a read by someone else."""
ALL_SECONDS = 60.0
"""For what is too dear to compare: a list's titles and previews also expire by the clock."""
GATHER_SECONDS = 0.25

routes = Routes("console")


class Changes(Struct):
    changed: list[Subject]
    """`me` stands for everything."""


@routes("GET", "/changes", responses={200: {}})
async def follow_changes(request: Request, me: Me, chat: str = "", link: LinkSecret = None) -> Response:
    await me.me()  # a refusal gets its status
    reader = Reader(me.actor, "")
    with suppress(Refused):  # the rest of the page stays current beside a mistyped address
        reader = Reader(me.actor, limits.chat_id(chat), link=link or None)
    return event_stream(request, _changes(backend_of(request), reader), recheck=LOOK_SECONDS)


async def _changes(backend: Backend, reader: Reader) -> AsyncGenerator[Changes]:
    while True:
        async with aclosing(_until_access_changes(backend, reader)) as changes:
            async for each in changes:
                yield each


async def _until_access_changes(backend: Backend, reader: Reader) -> AsyncGenerator[Changes]:
    """Or until it is time to start afresh anyway."""
    store, task_queue, until = backend.store, backend.settings.task_queue, time.monotonic() + ALL_SECONDS
    topics = await store.read(watching.topics, reader)
    with store.wakeups.watch(*topics.lists, *topics.others) as watch:
        seen = await store.read(watching.look, reader, task_queue)
        yield Changes(["me"])
        while time.monotonic() < until:
            await asyncio.sleep(GATHER_SECONDS)
            woken = await watch.woken(LOOK_SECONDS)
            before, seen = seen, await store.read(watching.look, reader, task_queue)
            changed = [subject for subject in before | seen if before.get(subject) != seen.get(subject)]
            if "me" in changed:
                return
            if woken.intersection(topics.lists):
                changed.append("list")
            if changed:
                yield Changes(changed)
