"""One attempt at a claimed turn: it runs the agent for as long as the turn is its own, and stores what came of it."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from turnkeep.activities import side_requests
from turnkeep.activities.files import TurnFiles
from turnkeep.activities.recorder import StoreRecorder, persistently
from turnkeep.agents import format_1
from turnkeep.agents.answer import Answer, Draft
from turnkeep.agents.attempt import Outcome, Paused, Waiting, attempt
from turnkeep.agents.files import Files
from turnkeep.agents.fitting import Fitting
from turnkeep.agents.journal import Journal
from turnkeep.agents.replies import OWN_RUN
from turnkeep.agents.roster import Registered
from turnkeep.agents.run import Run, TurnContext, Workflows
from turnkeep.agents.steps import describe_steps
from turnkeep.core.catalog import input_for
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.refusals import Refused
from turnkeep.core.stream import Event, reasoning_of, text_of
from turnkeep.core.window import History, Window, window
from turnkeep.core.wire import Snapshot
from turnkeep.ops.metrics import Stretch
from turnkeep.services.turns import attempts
from turnkeep.services.turns.attempts import Claim
from turnkeep.store.database import Store
from turnkeep.store.wakeups import Watch
from turnkeep.tracing import CONVERSATION_ID, Attributes, Tracing, mark_failed

logger = logging.getLogger("turnkeep")

_TITLE_GRACE_SECONDS = 1

OnError = Callable[[TurnContext, BaseException], None]


@dataclass
class Shared:
    """What all of a worker's attempts share."""

    store: Store
    on_error: OnError
    tracing: Tracing
    workflows: Workflows | None = None
    fitting: Fitting = field(default_factory=Fitting)
    title_requests: set[asyncio.Task[None]] = field(default_factory=set)
    """They may outlast their turns."""


class Attempt:
    def __init__(self, shared: Shared, claim: Claim, agent: Registered, recorder: StoreRecorder) -> None:
        self._shared, self._store, self._claim, self._agent = shared, shared.store, claim, agent
        self._recorder, self._summary = recorder, claim.summary
        kind = format_1.kind_of(claim.steps) or agent.adapter.kind
        self._journal = Journal(kind, claim.steps, claim.decisions, recorder.journal)
        format_1.upgrade(self._journal, claim.decisions)
        self._accepted_message: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._files = TurnFiles(shared.store, claim, self._journal)
        self._chat = claim.chat.id, claim.turn.agent, claim.message
        chosen = shared.fitting.window(*self._chat, agent.history, self._window)
        self._run = self._new_run(chosen, Draft(text_of(claim.events), reasoning_of(claim.events)))

    @property
    def step(self) -> str:
        return describe_steps(self._run)

    def _window(self, history: History) -> Window:
        claim, summary = self._claim, self._summary
        pairs = [pair for pair in claim.pairs if not summary or pair.number > summary.through]
        return window(history, pairs, claim.earlier, claim.pins, summary)

    def _new_run(self, chosen: Window, shown: Draft) -> Run:
        claim = self._claim
        context = TurnContext(
            tenant=claim.tenant.name,
            chat_id=claim.chat.id,
            turn_id=claim.turn.id,
            agent=claim.turn.agent,
            sender=claim.turn.sender,
            sender_is_person=bool(claim.turn.sender_is_person),
            data_subject=claim.subject,
            context=claim.message_context,
        )
        return Run(
            context=context,
            origin=claim.origin,
            message=claim.message,
            input=claim.message,
            message_files=self._files.of_message,
            files=Files(self._files),
            history=self._agent.history,
            window=chosen,
            memory=claim.memory,
            state_type=self._agent.state_type,
            rules=self._agent.rules,
            workflows=self._shared.workflows,
            tracing=self._shared.tracing,
            recorder=self._recorder,
            journal=self._journal,
            answer=Answer(self._recorder.emit, shown),
            accepted_message=self._accepted_message,
        )

    async def run(self, watch: Watch) -> Snapshot | Paused:
        if self._claim.events and self._claim.events[-1].type == "waiting":
            self._recorder.emit(Event("resumed"))
        title = self._start_title()
        try:
            with Stretch(self._claim.turn.agent) as stretch:
                outcome = await self._traced(watch)
                stretch.ends(outcome.state if isinstance(outcome, Ending) else "waiting", self._run.usage)
            if self._accepted_message.done():
                self._recorder.has_spoken.set()
                if title and isinstance(outcome, Ending):
                    await asyncio.wait([title], timeout=_TITLE_GRACE_SECONDS)
            return await self._store_outcome(outcome)
        finally:
            self._recorder.abandon()
            if title and not (self._recorder.has_spoken.is_set() and self._accepted_message.done()):
                title.cancel()

    def _start_title(self) -> asyncio.Task[None] | None:
        claim, chat = self._claim, self._claim.chat
        is_first_turn = claim.turn.parent <= chat.fork_after and claim.is_first_attempt and not chat.trigger
        if not (is_first_turn and claim.tenant.titles == "model" and chat.title_source == "opening"):
            return None
        task = asyncio.create_task(
            side_requests.generate_title(self._store, claim, self._agent.adapter, self._run, self._recorder.has_spoken)
        )
        self._shared.title_requests.add(task)
        task.add_done_callback(self._shared.title_requests.discard)
        return task

    async def _traced(self, watch: Watch) -> Outcome:
        turn, tracing = self._claim.turn, self._shared.tracing
        facts: Attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": turn.agent,
            CONVERSATION_ID: turn.chat_id,
            "turnkeep.turn.id": turn.id,
            "turnkeep.turn.attempt": self._claim.chat.attempts,
        }
        with tracing.span(f"invoke_agent {turn.agent}", facts, parent=turn.traceparent) as span:
            tracing.add_content(span, "turnkeep.message", self._claim.message)
            outcome = await self._supervise(watch)
            if isinstance(outcome, Ending):
                tracing.add_content(span, "turnkeep.answer", outcome.answer)
                if outcome.failure:
                    mark_failed(span, outcome.failure.code)
            return outcome

    async def _supervise(self, watch: Watch) -> Outcome:
        """Raises if the turn is no longer this attempt's."""
        answering, lost = asyncio.create_task(self._answer()), asyncio.create_task(self._until_lost(watch))
        racing: list[asyncio.Future[Any]] = [answering, lost, self._recorder.broken]
        try:
            done, _ = await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
        finally:
            lost.cancel()
            if answering.cancel():
                await asyncio.wait([answering])
        if self._recorder.broken in done:
            raise self._recorder.broken.result()
        if lost in done:
            lost.result()
        return answering.result()

    async def _until_lost(self, watch: Watch) -> None:
        while True:
            await watch.woken()
            await persistently(lambda: self._store.read(attempts.check, self._claim))

    async def _answer(self) -> Outcome:
        agent, fitting = self._agent, self._shared.fitting
        try:
            given = input_for(agent.entry, self._claim.message)
        except Refused as unfit:  # a deploy has changed the schema since the turn was admitted
            return Ending("failed", usage=self._run.usage, failure=Failure("agent_changed", str(unfit)))
        if self._run.window.to_summarize and self._claim.is_first_attempt:
            await self._summarize()
        errors: list[BaseException] = []
        while True:
            run = self._run
            run.input = given
            if unloaded := await self._files.load(run.window):
                return Ending("failed", usage=run.usage, failure=unloaded)
            outcome = await attempt(agent.adapter, run, errors.append)
            failure = outcome.failure if isinstance(outcome, Ending) else None
            if not (
                failure and run.overflowed and (smaller := fitting.smaller(run.window, agent.history, self._window))
            ):
                break
            if not self._journal.children(OWN_RUN):  # else this turn's own tool results may be what is too long
                fitting.remember(*self._chat, smaller)
            self._run = self._new_run(smaller, run.answer.draft)
        if failure:
            kind = type(errors[-1]).__name__
            logger.warning(
                "Turn %d of chat %s failed: %s (%s)", self._claim.turn.number, run.context.chat_id, kind, failure.code
            )
            self._shared.on_error(run.context, errors[-1])
        elif isinstance(outcome, Ending) and (unsaved := await self._files.save(outcome)):
            return Ending("failed", usage=run.usage, failure=unsaved)
        return outcome

    async def _summarize(self) -> None:
        agent, run = self._agent, self._run
        if summary := await side_requests.summarize(self._store, self._claim, agent.adapter, agent.history, run):
            self._summary = summary
            run.window = self._shared.fitting.window(*self._chat, agent.history, self._window)

    async def _store_outcome(self, outcome: Outcome) -> Snapshot | Paused:
        if isinstance(outcome, Waiting):
            self._recorder.emit(Event("waiting"))
        elif isinstance(outcome, Ending) and outcome.state == "done":
            self._recorder.announce_files()
        progress, store, claim, usage = await self._recorder.close(), self._store, self._claim, self._run.usage
        if self._recorder.broken.done():
            raise self._recorder.broken.result()
        match outcome:
            case Waiting(waits):
                limit = self._agent.rules.wait_limit
                return await persistently(lambda: store.write(attempts.suspend, claim, progress, waits, usage, limit))
            case Paused():
                await persistently(lambda: store.write(attempts.pause, claim, progress, usage))
                return outcome
            case Ending():
                events = self._recorder.events
                return await persistently(lambda: store.write(attempts.finish, claim, progress, outcome, events))
