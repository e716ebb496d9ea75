"""One write for all of a worker's streaming turns. A slow database stretches the pause between two."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from turnkeep.services.turns import attempts
from turnkeep.services.turns.attempts import Claim, Progress
from turnkeep.store.database import Store

BATCH_SECONDS = 0.05

Stored = asyncio.Future[set[str]]
"""The chats that a batch has stored, once it is over."""
Contribution = Callable[[Stored], tuple[Claim, Progress] | None]


class Batches:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._due: set[Contribution] = set()
        self._writing: asyncio.Task[None] | None = None

    def add(self, contribution: Contribution) -> None:
        """It is asked once, as the next batch begins, for what it has to store."""
        self._due.add(contribution)
        self._writing = self._writing or asyncio.create_task(self._keep_writing())

    async def _keep_writing(self) -> None:
        while self._due:
            await asyncio.sleep(BATCH_SECONDS)
            due, self._due, batch, stored = self._due, set(), Stored(), set[str]()
            if taken := [each for contribution in due if (each := contribution(batch))]:
                with suppress(Exception):  # each turn then writes its own, and meets its own error
                    stored = await self._store.write(attempts.save_together, taken)
            batch.set_result(stored)
        self._writing = None
