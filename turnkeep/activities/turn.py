"""The activity that runs one round of a turn, once this worker has room for it and has its agent.

A turn that must wait, for either or for its provider, fails the activity with the pause as its retry delay. Temporal
keeps the time, so the wait holds no slot, adds nothing to the workflow's history and uses up no attempt.
"""

import asyncio
import random
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import timedelta
from typing import NamedTuple, NoReturn

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from turnkeep.activities.admit import current_chat
from turnkeep.activities.attempt import Attempt, Shared
from turnkeep.activities.batches import Writers
from turnkeep.activities.capacity import Capacity
from turnkeep.activities.heartbeats import Heartbeats
from turnkeep.activities.offers import Offers
from turnkeep.activities.recorder import StoreRecorder
from turnkeep.agents.attempt import Paused
from turnkeep.agents.roster import Registered
from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core import wire
from turnkeep.core.refusals import Corrupt
from turnkeep.core.shares import Place
from turnkeep.core.stream import DelayCause
from turnkeep.core.window import History
from turnkeep.core.wire import Plain, Snapshot, Work
from turnkeep.services.chats import commands
from turnkeep.services.turns import attempts, delays
from turnkeep.services.turns.attempts import Superseded
from turnkeep.store.topics import state_topic

_PROMPT_ATTEMPTS, _LONGEST_PAUSE_SECONDS = 3, 60
_PROMPT_TRIES_FOR_AN_AGENT, _AGENT_PAUSE_SECONDS = 30, 10
_WAITS_FOR = {
    "capacity": "The turn waits for a worker with room for it.",
    "agent": "The turn waits for a worker that has its agent.",
    "provider": "The model's provider is unavailable. The turn goes on after a pause.",
}


class _AgentElsewhere(Exception):
    def __init__(self, agent: str) -> None:
        self.agent = agent


class _Running(NamedTuple):
    attempt: Attempt
    task: asyncio.Task[Snapshot | Paused]


def _wait_for(cause: str, seconds: float) -> NoReturn:
    raise ApplicationError(
        Plain(_WAITS_FOR[cause]),
        type=f"waits_for_{cause}",
        next_retry_delay=timedelta(seconds=seconds),
        category=ApplicationErrorCategory.BENIGN,
    )


class Turns:
    def __init__(
        self,
        agents: Mapping[str, Registered],
        offers: Offers,
        capacity: Capacity,
        heartbeats: Heartbeats,
        shared: Shared,
    ) -> None:
        self._store, self._offers, self._capacity, self._heartbeats = shared.store, offers, capacity, heartbeats
        self._agents = {name.casefold(): agent for name, agent in agents.items()}
        self._writers = Writers(shared.store)
        self._running: dict[tuple[str, Work], _Running] = {}
        self._shared = shared

    @activity.defn(name=wire.RUN_TURN)
    async def run_turn(self, work: Work) -> Snapshot:
        chat_id, after = current_chat(), None

        def step() -> str:
            running = self._running.get((chat_id, work))
            return f"Turn {work.turn}: {running.attempt.step if running else 'about to start'}"

        with self._heartbeats.sending(step), suppress(Superseded, KeyDestroyed):
            # After a missed heartbeat the retry may find its attempt still running here, and need not start over.
            begun = self._running.get((chat_id, work)) or await self._begin(chat_id, work)
            after = await self._outcome(begun.task) if isinstance(begun, _Running) else begun
        if isinstance(after, Paused):
            _wait_for("provider", after.seconds)
        after = after or await self._store.read(commands.snapshot, chat_id)
        may_have_failed = after.state in ("failed", "running") and after.work != work
        if may_have_failed and (code := await self._store.read(delays.error_code, chat_id, work)):
            raise ApplicationError(
                Plain(f"Turn {work.turn} failed: {code}"),
                after,
                type=code,
                non_retryable=True,
                category=ApplicationErrorCategory.BENIGN,
            )
        return after

    async def _begin(self, chat_id: str, work: Work) -> _Running | Snapshot | None:
        with ExitStack() as held:
            try:
                if (place := await self._place(chat_id, work)) is None:
                    return None
                held.callback(self._capacity.shares.release, place)
                watch = held.enter_context(self._store.wakeups.watch(state_topic(chat_id)))
                claim = await self._store.write(attempts.claim, chat_id, work, self._history_of)
            except _AgentElsewhere as elsewhere:
                return await self._leave_to_others(chat_id, work, elsewhere.agent)
            if isinstance(claim, Snapshot):
                return claim
            watch.seen[state_topic(chat_id)] = claim.state_mark
            self._capacity.shares.assign(place, delays.claimant(claim.chat, claim.turn))
            recorder = StoreRecorder(self._store, claim, self._offers.catalog, self._writers)
            attempt = Attempt(self._shared, claim, self._agents[claim.turn.agent.casefold()], recorder)
            self._running[chat_id, work] = running = _Running(attempt, asyncio.create_task(attempt.run(watch)))
            held.callback(self._running.pop, (chat_id, work), None)
            until_it_ends = held.pop_all()
            running.task.add_done_callback(lambda _: until_it_ends.close())
            return running

    def _history_of(self, agent: str) -> History:
        if agent.casefold() not in self._agents:
            raise _AgentElsewhere(agent)
        return self._agents[agent.casefold()].history

    async def _place(self, chat_id: str, work: Work) -> Place | None:
        """None if the work is no longer open."""
        if activity.info().attempt == 1 and (free := self._capacity.take_uncontested()):
            return free
        if (due := await self._store.read(delays.due, chat_id, work)) is None:
            self._capacity.shares.forget(chat_id)
            return None
        self._history_of(due.turn.agent)
        is_new = due.turn.delayed_by is None
        if is_new and _PROMPT_ATTEMPTS <= due.chat.attempts < attempts.MAX_ATTEMPTS:
            # A turn that crashes or blocks its worker would be retried with its neighbours, and use up their attempts.
            await asyncio.sleep(random.uniform(0, min(2**due.chat.attempts, _LONGEST_PAUSE_SECONDS)))
        place = await self._capacity.take(chat_id, delays.claimant(due.chat, due.turn), may_linger=is_new)
        if isinstance(place, Place):
            return place
        if due.turn.delayed_by != "capacity":
            await self._note_delay(chat_id, work, "capacity")
        _wait_for("capacity", place)

    async def _leave_to_others(self, chat_id: str, work: Work, agent: str) -> Snapshot | None:
        if not await self._offers.is_offered(agent):
            failed = await self._store.write(attempts.claim, chat_id, work, lambda _: None)
            return failed if isinstance(failed, Snapshot) else None
        await self._note_delay(chat_id, work, "agent")
        is_early = activity.info().attempt < _PROMPT_TRIES_FOR_AN_AGENT
        _wait_for("agent", random.uniform(0.01, 0.2 if is_early else _AGENT_PAUSE_SECONDS))

    async def _note_delay(self, chat_id: str, work: Work, cause: DelayCause) -> None:
        with suppress(Corrupt):  # the claim will fail the turn for that
            await self._store.write(delays.note, chat_id, work, cause)

    async def _outcome(self, task: asyncio.Task[Snapshot | Paused]) -> Snapshot | Paused:
        """That Temporal has given up on the activity does not end the attempt: another's claim would."""
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            why = activity.cancellation_details()
            if why and (why.timed_out or why.not_found):
                stopping = asyncio.create_task(activity.wait_for_worker_shutdown())
                await asyncio.wait([task, stopping], return_when=asyncio.FIRST_COMPLETED)
                stopping.cancel()
            task.cancel()
            return await task
