"""One write for many of a worker's running turns. A slow database or a busy loop makes the writes fewer and larger."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from turnkeep.agents.providers.gathering import Release
from turnkeep.services.turns import attempts
from turnkeep.services.turns.attempts import Claim, Progress
from turnkeep.store.database import Store

_BEAT_SECONDS, _LONGEST_PAUSE_SECONDS = 0.04, 0.25


class Share(NamedTuple):
    """One turn's part of a batch."""

    claim: Claim
    progress: Progress
    settle: Callable[[bool], None]
    """Is told whether the batch stored it."""


Contribution = Callable[[], Share | None]


class Batches:
    """Writes one batch at a time, `seconds` apart.

    Before each it lets the event loop make some `passes`. Those take no time unless the worker is overloaded.
    """

    def __init__(self, store: Store, *, seconds: float, passes: int) -> None:
        self._store, self._seconds, self._passes = store, seconds, passes
        self._due: set[Contribution] = set()
        self._held_back: list[Release] = []
        self._next_is_over = asyncio.Event()
        self._writing: asyncio.Task[None] | None = None

    def add(self, contribution: Contribution) -> asyncio.Event:
        """It is asked once, as the next batch begins, for what it has to store. The event is set after that batch."""
        self._due.add(contribution)
        self._start()
        return self._next_is_over

    def before_next(self, release: Release) -> None:
        self._held_back.append(release)
        self._start()

    def _start(self) -> None:
        self._writing = self._writing or asyncio.create_task(self._keep_writing())

    async def _keep_writing(self) -> None:
        while self._due or self._held_back:
            await self._pause()
            held_back, self._held_back = self._held_back, []
            if held_back:
                await asyncio.wait([release() for release in held_back], timeout=self._seconds)
            due, is_over, self._due, self._next_is_over = self._due, self._next_is_over, set(), asyncio.Event()
            if shares := [share for contribution in due if (share := contribution())]:
                await self._write(shares)
            is_over.set()
        self._writing = None

    async def _pause(self) -> None:
        since = time.monotonic()
        for _ in range(self._passes):
            await asyncio.sleep(0)
            if time.monotonic() > since + _LONGEST_PAUSE_SECONDS:
                return
        await asyncio.sleep(since + self._seconds - time.monotonic())

    async def _write(self, shares: list[Share]) -> None:
        stored = set[str]()
        with suppress(Exception):  # each turn then writes its own, and meets its own error
            stored = await self._store.write(attempts.save_together, [(each.claim, each.progress) for each in shares])
        for share in shares:
            share.settle(share.claim.chat.id in stored)


class Writers:
    """Text can wait for a beat. What an agent waits for cannot, but shares a write with whatever else is due."""

    def __init__(self, store: Store) -> None:
        self.on_the_beat = Batches(store, seconds=_BEAT_SECONDS, passes=40)
        self.at_once = Batches(store, seconds=0, passes=8)
