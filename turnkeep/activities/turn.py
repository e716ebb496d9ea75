"""The activity that runs one round of a turn: it builds the history, runs the agent and stores how it ended."""

import asyncio
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from turnkeep.activities.admit import current_chat
from turnkeep.activities.attempt import Attempt, OnError, Shared
from turnkeep.activities.batches import Batches
from turnkeep.activities.recorder import StoreRecorder
from turnkeep.agents.attempt import Paused
from turnkeep.agents.roster import Registered
from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core import wire
from turnkeep.core.catalog import Catalog
from turnkeep.core.refusals import Unavailable
from turnkeep.core.window import History
from turnkeep.core.wire import Snapshot, Work
from turnkeep.services.chats import commands
from turnkeep.services.turns import attempts
from turnkeep.services.turns.attempts import Superseded
from turnkeep.store.database import Store
from turnkeep.store.wakeups import state_topic
from turnkeep.tracing import Tracing

HEARTBEAT_SECONDS = 2
_ATTEMPTS_TO_FIND_AN_AGENT = 8
_PROMPT_ATTEMPTS, _LONGEST_PAUSE_SECONDS = 3, 60


@contextmanager
def _heartbeats() -> Iterator[None]:
    async def beat() -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()


class Turns:
    def __init__(
        self, store: Store, agents: Mapping[str, Registered], catalog: Catalog, on_error: OnError, tracing: Tracing
    ) -> None:
        self._store, self._agents, self._catalog = store, agents, catalog
        self._batches = Batches(store)
        self.shared = Shared(store, on_error, tracing)

    @activity.defn(name=wire.RUN_TURN)
    async def run_turn(self, work: Work) -> Snapshot:
        chat_id, attempt = current_chat(), activity.info().attempt

        def history_of(agent: str) -> History | None:
            if agent not in self._agents and attempt < _ATTEMPTS_TO_FIND_AN_AGENT:
                raise Unavailable(f"This worker has no agent named {agent!r}. During a deployment, another may.")
            return self._agents[agent].history if agent in self._agents else None

        with (
            _heartbeats(),
            self._store.wakeups.watch(state_topic(chat_id)) as watch,
            suppress(Superseded, KeyDestroyed),
        ):
            if attempt > 1:
                await self._jitter(chat_id, work)
            claim = await self._store.write(attempts.claim, chat_id, work, history_of)
            if isinstance(claim, Snapshot):
                return claim
            recorder = StoreRecorder(self._store, claim, self._catalog, self._batches)
            after = await Attempt(self.shared, claim, self._agents[claim.turn.agent], recorder).run(watch)
            if isinstance(after, Paused):
                # Temporal keeps the time, so the pause holds no slot and adds nothing to the workflow's history.
                raise ApplicationError(
                    "The model's provider is unavailable. The turn goes on after a pause.",
                    next_retry_delay=timedelta(seconds=after.seconds),
                    category=ApplicationErrorCategory.BENIGN,
                )
            return after
        return await self._store.read(commands.snapshot, chat_id)

    async def _jitter(self, chat_id: str, work: Work) -> None:
        """A turn that crashes or blocks its worker would be retried with its neighbours, and use up their attempts."""
        if _PROMPT_ATTEMPTS <= (made := await self._store.read(attempts.made, chat_id, work)) < attempts.MAX_ATTEMPTS:
            await asyncio.sleep(random.uniform(0, min(2**made, _LONGEST_PAUSE_SECONDS)))
