"""Sends a burst of new turns a few at a time, so that none times out and no other caller waits behind it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from weakref import WeakValueDictionary

from turnkeep.core.commands import Actor
from turnkeep.core.refusals import RateLimited, Unavailable

_OF_A_SENDER, _OF_A_TENANT = 16, 32
LONGEST_LINE = 5000
_RETRY_SECONDS = 30
_REVIVALS_A_SECOND = 2


class _Line:
    def __init__(self, at_once: int) -> None:
        self._slots, self._length = asyncio.Semaphore(at_once), 0
        self._failure: Unavailable | None = None

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        if self._length >= LONGEST_LINE:
            raise RateLimited.after(_RETRY_SECONDS, f"{LONGEST_LINE:,} messages are waiting to be sent already.")
        failed_before = self._failure
        self._length += 1
        try:
            async with self._slots:
                if self._failure is not failed_before:  # or each in the line would wait out a timeout of its own
                    raise Unavailable(f"The message was not sent, since one ahead of it failed: {self._failure}")
                try:
                    yield
                except Unavailable as failure:
                    self._failure = failure
                    raise
        finally:
            self._length -= 1


class Pacing:
    def __init__(self) -> None:
        self._lines: WeakValueDictionary[object, _Line] = WeakValueDictionary()
        self._last_revival, self._due_to_revive = 0.0, 0

    @contextmanager
    def until_next_revival(self) -> Iterator[float]:
        """The seconds to wait, inside the block. Thousands of readers may be waiting on quiet chats.

        Most are woken before their moment comes, so only those who still wait can put off the next.
        """
        now = time.monotonic()
        latest = now + self._due_to_revive / _REVIVALS_A_SECOND
        self._last_revival = max(now, min(self._last_revival, latest) + 1 / _REVIVALS_A_SECOND)
        self._due_to_revive += 1
        try:
            yield self._last_revival - now
        finally:
            self._due_to_revive -= 1

    @asynccontextmanager
    async def turn_of(self, actor: Actor) -> AsyncIterator[None]:
        sender = self._lines.setdefault((actor.tenant, actor.kind, actor.name, actor.outside_user), _Line(_OF_A_SENDER))
        async with sender.joined(), self._lines.setdefault(actor.tenant, _Line(_OF_A_TENANT)).joined():
            yield
