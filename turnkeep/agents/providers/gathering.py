"""Holds back the tokens of an OpenAI stream until the turn's next write, and then gives them to the SDK as one.

No reader could have had them sooner, and an SDK spends more on an event than it takes to receive it. Any other event
is passed on at once, after the text before it, and nothing is read ahead of it.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any

from turnkeep.agents.providers import clients
from turnkeep.agents.providers.tokens import Tokens
from turnkeep.core.limits import KIB

Release = Callable[[], asyncio.Future[None]]
"""Lets text that was held back go to its turn. The future is done once the turn has it."""
BeforeWrite = Callable[[Release], None]

_MOST_BYTES = 64 * KIB


def gather(response: Any, before_write: BeforeWrite | None) -> None:
    """For an HTTP response whose body is still to be read. A reply that has no readers is left as it is."""
    if before_write:
        chunks = response.aiter_bytes
        response.aiter_bytes = lambda *size: _Gathered(chunks(*size), before_write).chunks()


def gathering_responses(client: Any, before_write: BeforeWrite | None) -> Any:
    """A copy of an OpenAI client, for one streamed request to the Responses API."""

    async def watch(reply: Any) -> None:
        if response := getattr(reply, "http_response", None) or getattr(reply, "response", None):
            gather(response, before_write)

    try:
        return clients.watched(client, clients.RESPONSES, watch)
    except (AttributeError, TypeError):  # a wrapper whose parts cannot be replaced is read event by event
        return client


class _Gathered:
    def __init__(self, chunks: AsyncGenerator[bytes], before_write: BeforeWrite) -> None:
        self._chunks, self._before_write, self._tokens = chunks, before_write, Tokens()
        self._is_due = asyncio.Event()
        self._has_spoken = self._has_ended = False
        self._passed_on: asyncio.Future[None] | None = None
        """For the text that is held back, if any is."""

    async def chunks(self) -> AsyncGenerator[bytes]:
        reading: asyncio.Task[None] | None = None
        taken: asyncio.Future[None] | None = None
        try:
            while reading or not self._has_ended:
                reading = reading or asyncio.create_task(self._read_text())
                await self._is_due.wait()
                self._is_due.clear()
                finished, reading = (reading, None) if reading.done() else (None, reading)
                taken, self._passed_on = self._passed_on, None
                if gathered := self._tokens.take():
                    yield gathered
                _settle(taken)
                if finished:
                    finished.result()  # a broken stream raises here, after the text that came before
        finally:
            _settle(taken)
            _settle(self._passed_on)
            if reading:
                reading.cancel()
                await asyncio.gather(reading, return_exceptions=True)
            await self._chunks.aclose()

    async def _read_text(self) -> None:
        """Up to the first event of another kind. The reply's first text is not held back either."""
        try:
            async for chunk in self._chunks:
                self._tokens.add(chunk)
                if self._tokens.has_other_events or self._tokens.size > _MOST_BYTES or not self._has_spoken:
                    self._has_spoken |= self._tokens.has_text
                    return
                if not self._passed_on:
                    self._passed_on = asyncio.get_running_loop().create_future()
                    self._before_write(partial(self._release, self._passed_on))
            self._has_ended = True
        finally:
            self._is_due.set()

    def _release(self, passed_on: asyncio.Future[None]) -> asyncio.Future[None]:
        self._is_due.set()
        return passed_on


def _settle(future: asyncio.Future[None] | None) -> None:
    if future and not future.done():
        future.set_result(None)
