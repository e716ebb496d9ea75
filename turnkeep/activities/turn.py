"""The activity that runs one round of a turn: it builds the history, runs the agent and stores how it ended."""

import asyncio
import logging
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from temporalio import activity

from turnkeep.activities import side_requests
from turnkeep.activities.admit import current_chat
from turnkeep.activities.batches import Batches
from turnkeep.activities.recorder import StoreRecorder, persistently
from turnkeep.agents.answer import Answer, TurnFailed
from turnkeep.agents.roster import Registered
from turnkeep.agents.run import Run, Scope, TurnContext, current_scope
from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core import wire
from turnkeep.core.catalog import Catalog, input_for
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.journal import spent_on
from turnkeep.core.limits import KIB
from turnkeep.core.refusals import Unavailable
from turnkeep.core.stream import Event, reasoning_of, text_of
from turnkeep.core.text import clean, cut
from turnkeep.core.window import History, window
from turnkeep.core.wire import Snapshot, Work
from turnkeep.ops.metrics import Stretch
from turnkeep.store import attempts, commands
from turnkeep.store.attempts import Claim, Superseded
from turnkeep.store.database import Store
from turnkeep.store.wakeups import Watch, state_topic

logger = logging.getLogger("turnkeep")

HEARTBEAT_SECONDS = 2
_UNWIND_SECONDS = 5
_TITLE_GRACE_SECONDS = 1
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
    def __init__(self, store: Store, agents: Mapping[str, Registered], catalog: Catalog) -> None:
        self._store, self._agents, self._catalog = store, agents, catalog
        self._batches = Batches(store)
        self.titling: set[asyncio.Task[None]] = set()
        """Title requests, which may outlast their turns."""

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
                await self._fall_out_of_step(chat_id, work)
            claim = await self._store.write(attempts.claim, chat_id, work, history_of)
            if isinstance(claim, Snapshot):
                return claim
            recorder = StoreRecorder(self._store, claim, self._catalog, self._batches)
            return await _Attempt(self._store, claim, self._agents[claim.turn.agent], recorder).run(watch, self.titling)
        return await self._store.read(commands.snapshot, chat_id)

    async def _fall_out_of_step(self, chat_id: str, work: Work) -> None:
        """A turn that crashes or blocks its worker would be retried with its neighbours, and use up their attempts."""
        if _PROMPT_ATTEMPTS <= (made := await self._store.read(attempts.made, chat_id, work)) < attempts.MAX_ATTEMPTS:
            await asyncio.sleep(random.uniform(0, min(2**made, _LONGEST_PAUSE_SECONDS)))


class _Attempt:
    def __init__(self, store: Store, claim: Claim, agent: Registered, recorder: StoreRecorder) -> None:
        self._store, self._claim, self._agent = store, claim, agent
        self._recorder = recorder
        context = TurnContext(
            tenant=claim.tenant.name,
            chat_id=claim.chat.id,
            turn_id=claim.turn.id,
            agent=claim.turn.agent,
            sender=claim.turn.sender,
            sender_is_person=bool(claim.turn.sender_is_person),
            data_subject=claim.subject,
        )
        self._run = Run(
            context=context,
            message=claim.message,
            input=claim.message,
            window=window(agent.history, claim.pairs, claim.earlier, claim.pins, claim.summary),
            recorder=self._recorder,
            answer=Answer(self._recorder.emit, text_of(claim.events), reasoning_of(claim.events)),
            steps=claim.steps,
            replies={decision.asked.key: decision.reply for decision in claim.decisions},
            budget=agent.budget,
            usage=spent_on(claim.steps.values()),
        )

    async def run(self, watch: Watch, titling: set[asyncio.Task[None]]) -> Snapshot:
        if self._claim.events and self._claim.events[-1].type == "waiting":
            self._recorder.emit(Event("resumed"))
        title = self._start_title(titling)
        try:
            with Stretch(self._claim.turn.agent) as stretch:
                ending = await self._supervise(watch)
                stretch.ends(ending.state if ending else "waiting", self._run.usage)
            self._recorder.has_spoken.set()
            if title and ending:
                await asyncio.wait([title], timeout=_TITLE_GRACE_SECONDS)
            return await self._store_end(ending)
        finally:
            self._recorder.abandon()
            if title and not self._recorder.has_spoken.is_set():
                title.cancel()

    def _start_title(self, titling: set[asyncio.Task[None]]) -> asyncio.Task[None] | None:
        claim, chat = self._claim, self._claim.chat
        is_first_turn = claim.turn.number == chat.fork_after + 1 and claim.is_first_attempt and not chat.trigger
        if not (is_first_turn and claim.tenant.titles == "model" and chat.title_source == "opening"):
            return None
        task = asyncio.create_task(
            side_requests.entitle(self._store, claim, self._agent.adapter, self._recorder.has_spoken)
        )
        titling.add(task)
        task.add_done_callback(titling.discard)
        return task

    async def _supervise(self, watch: Watch) -> Ending | None:
        """Run the agent until it ends, or until it waits (None). Raises if the turn is no longer this attempt's."""
        answering = asyncio.create_task(self._answer())
        parked, lost = asyncio.create_task(self._run.all_parked.wait()), asyncio.create_task(self._until_lost(watch))
        racing: list[asyncio.Future[Any]] = [answering, parked, lost, self._recorder.broken]
        try:
            done, _ = await asyncio.wait(racing, timeout=self._agent.time_limit, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (answering, parked, lost):
                task.cancel()
            if not answering.done():
                await asyncio.wait([answering], timeout=_UNWIND_SECONDS)
        if self._recorder.broken in done:
            raise self._recorder.broken.result()
        if lost in done:
            lost.result()
        if answering in done:
            return self._ending("The agent cancelled itself." if answering.cancelled() else answering.result())
        if parked in done:
            return None
        return self._ending(f"The agent did not finish within its time limit of {self._agent.time_limit:g} seconds.")

    async def _answer(self) -> str | None:
        """Returns the error, if the agent failed."""
        run, agent = self._run, self._agent
        current_scope.set(Scope(run, ""))
        try:
            run.input = input_for(agent.entry, run.message)
            if run.window.to_summarize and self._claim.is_first_attempt:
                await side_requests.summarize(self._store, self._claim, agent.adapter, agent.history, run)
            await agent.adapter.answer(run)
            run.answer.close()
        except (Exception, SystemExit) as error:
            cause: BaseException = error
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            kind = type(cause).__name__
            logger.warning("Turn %d of chat %s failed: %s", self._claim.turn.number, self._claim.chat.id, kind)
            return cut(clean(str(cause) if isinstance(cause, TurnFailed) else f"{kind}: {cause}"), 32 * KIB)
        return None

    async def _until_lost(self, watch: Watch) -> None:
        while True:
            await watch.changed()
            with suppress(Unavailable):
                await self._store.read(attempts.check, self._claim)

    def _ending(self, error: str | None) -> Ending:
        run = self._run
        if error is None:
            return Ending("done", run.text, run.answer.reasoning, run.usage, "complete")
        return Ending("failed", run.text, run.answer.reasoning, run.usage, failure=Failure("agent_error", error, error))

    async def _store_end(self, ending: Ending | None) -> Snapshot:
        if ending is None:
            self._run.answer.catch_up()
            self._recorder.emit(Event("waiting"))
        progress = await self._recorder.close()
        if self._recorder.broken.done():
            raise self._recorder.broken.result()
        if ending is None:
            waits = list(self._run.waits.values())
            return await persistently(
                lambda: self._store.write(attempts.suspend, self._claim, progress, waits, self._run.usage)
            )
        return await persistently(lambda: self._store.write(attempts.finish, self._claim, progress, ending))
