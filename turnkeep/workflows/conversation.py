"""One long-lived workflow for each chat. It orders commands and runs whatever work the store says is open.

It never looks inside a command, so a replay is the same whether or not a payload still opens.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import msgspec
from msgspec.structs import replace
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy, SearchAttributeKey
from temporalio.exceptions import ActivityError, ApplicationError

from turnkeep.core import wire
from turnkeep.core.commands import Outcome
from turnkeep.core.refusals import no_such_chat
from turnkeep.core.text import head
from turnkeep.core.wire import Admitted, Carried, Delivery, Plain, Snapshot, Work
from turnkeep.workflows import story
from turnkeep.workflows.arguments import first_as
from turnkeep.workflows.resets import on_reset

# Open runs replay on these numbers: change one only behind `workflow.patched`.
ADMIT_BATCH = 20
KEPT_OUTCOMES, CARRIED_OUTCOMES = 1000, 50
RUN_EVENTS = 1000
"""Short runs keep a replay quick."""
RUN_SECONDS = 23 * 3600
FORCED_EVENTS = 6000
"""Past this, the server's limits on signals and updates are near, and a running turn is no reason to stay."""
HEARTBEAT_TIMEOUT = timedelta(seconds=10)

_PERSIST = RetryPolicy(initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=3))
_LABEL_BYTES = 600  # JSON's escapes can triple it, and over 2 KiB the server fails the workflow task
_TENANT, _AGENT, _STATE = map(SearchAttributeKey.for_keyword, wire.SEARCH_ATTRIBUTES)


@dataclass
class _PendingCommand:
    delivery: Delivery
    payload: RawValue | None
    outcome: Outcome | None = None


def _opened(args: Sequence[RawValue]) -> bool:
    return len(args) == 1 and args[0].payload.metadata.get("encoding") != wire.UNOPENED


@workflow.defn(name=wire.CONVERSATION, sandboxed=False)
class Conversation:
    @workflow.init
    def __init__(self, *args: RawValue) -> None:
        carried = first_as(Carried, args) or Carried()
        self._chat, self._story = carried.chat, carried.story
        self._outcomes = {outcome.id: outcome for outcome in carried.outcomes}
        self._inbox: list[_PendingCommand] = []
        self._running: dict[Work, asyncio.Task[None]] = {}
        self._searchable = False
        self._content_since: float | None = None
        self._deadline: tuple[float, asyncio.TimerHandle | asyncio.Task[None]] | None = None
        self._too_old = False
        self._wait_timer: tuple[float, asyncio.Task[None]] | None = None
        on_reset(lambda: self.on_signal(wire.WAKE, ()))

    @workflow.run
    async def run(self, *args: RawValue) -> None:
        await self._admit()
        while True:
            self._start_open_work()
            self._label()
            self._watch_age()
            self._watch_wait()
            known = self._chat
            await workflow.wait_condition(lambda: self._needs_attention(known))  # noqa: B023
            if self._inbox:
                await self._admit()
            elif self._may_leave():
                if not self._chat.version:
                    return
                outcomes = list(self._outcomes.values())[-CARRIED_OUTCOMES:]
                workflow.continue_as_new(Carried(self._chat, outcomes, self._story))

    @workflow.signal(dynamic=True)
    def on_signal(self, name: str, args: Sequence[RawValue]) -> None:
        self._post(Delivery(name[:40], "signal"), args)

    @workflow.update(dynamic=True)
    async def on_update(self, name: str, args: Sequence[RawValue]) -> Outcome | None:
        pending = self._post(Delivery(name[:40], "update"), args)
        await workflow.wait_condition(lambda: pending.outcome is not None)
        return pending.outcome

    @on_update.validator
    def check_update(self, name: str, args: Sequence[RawValue]) -> None:
        """Keeps what is not sealed out of the history."""
        if (name != wire.WAKE or args) and not _opened(args):
            raise ApplicationError("An update takes one command, sealed for this workflow.", type="invalid")

    @workflow.query(name=wire.FACTS_QUERY)
    def facts(self) -> Snapshot:
        return self._chat

    @workflow.query(name=wire.OUTCOME_QUERY)
    def outcome(self, command_id: RawValue) -> Outcome | None:
        """Takes the ID as JSON text, sealed or not. Older outcomes are in the store."""
        return self._outcomes.get(msgspec.json.decode(command_id.payload.data, type=str))

    def _post(self, delivery: Delivery, args: Sequence[RawValue]) -> _PendingCommand:
        self._inbox.append(_PendingCommand(delivery, args[0] if len(args) == 1 else None))
        if self._content_since is None and args:
            self._content_since = workflow.time()
        return self._inbox[-1]

    async def _admit(self) -> None:
        """With an empty inbox, this loads the chat's open work."""
        commands, self._inbox = self._inbox[:ADMIT_BATCH], self._inbox[ADMIT_BATCH:]
        admitted: Admitted | None = await workflow.execute_local_activity(
            wire.ADMIT,
            args=[[pending.delivery for pending in commands], *(pending.payload for pending in commands)],
            result_type=Admitted,
            start_to_close_timeout=timedelta(seconds=60),
            retry_policy=_PERSIST,
            summary=story.admit_summary([pending.delivery.name for pending in commands]),
        )
        admitted = admitted or Admitted([Outcome.of("", no_such_chat())] * len(commands), Snapshot())
        self._searchable = admitted.searchable
        self._learn(admitted.chat)
        for pending, outcome in zip(commands, admitted.outcomes, strict=True):
            pending.outcome = outcome
            self._outcomes.setdefault(outcome.id, outcome)
        while len(self._outcomes) > KEPT_OUTCOMES:
            del self._outcomes[next(iter(self._outcomes))]

    def _learn(self, chat: Snapshot) -> None:
        if (chat.state, chat.work) != (self._chat.state, self._chat.work) or not self._story.since:
            self._story = replace(self._story, since=workflow.time())
        self._chat = chat
        workflow.set_current_details(story.details(chat, self._story))

    def _unstarted_work(self) -> Work | None:
        """A run that is due to continue as new leaves new work to the next."""
        work = self._chat.work
        return work if work and work not in self._running and not self._is_due() else None

    def _start_open_work(self) -> None:
        if work := self._unstarted_work():
            self._running[work] = asyncio.create_task(self._run_turn(work))

    async def _run_turn(self, work: Work) -> None:
        try:
            after: Snapshot | None = await workflow.execute_activity(
                wire.RUN_TURN,
                work,
                result_type=Snapshot,
                start_to_close_timeout=timedelta(days=2),  # the activity holds the agent to its own time limit
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=_PERSIST,
                summary=story.turn_summary(self._chat, work),
            )
        except ActivityError as error:
            after = self._after_failure(work, error.cause)
        is_older = after is not None and 0 < after.version < self._chat.version
        if is_older and self._chat.work == work and workflow.patched("reload-after-restore"):
            self.on_signal(wire.WAKE, ())  # the database went back to before this work, which would start for ever
        self._learn(self._chat if is_older else after or Snapshot())
        del self._running[work]

    def _after_failure(self, work: Work, cause: BaseException | None) -> Snapshot:
        """A failed turn fails its activity, for Temporal UI to show. If an operator did, the work starts again."""
        if isinstance(cause, ApplicationError) and (after := first_as(Snapshot, cause.details)):
            self._story = replace(self._story, failed_turn=work.turn, error_code=cause.type or "")
            return after
        return self._chat

    def _needs_attention(self, known: Snapshot) -> bool:
        return bool(self._inbox or self._chat is not known or self._unstarted_work() or self._may_leave())

    def _is_due(self) -> bool:
        info = workflow.info()
        return self._too_old or info.get_current_history_length() > RUN_EVENTS or info.is_continue_as_new_suggested()

    def _may_leave(self) -> bool:
        forced = workflow.info().get_current_history_length() > FORCED_EVENTS
        wanted = not self._chat.version or self._is_due()
        return wanted and (forced or not self._running) and workflow.all_handlers_finished()

    def _watch_age(self) -> None:
        """One timer a run, and only once it holds a message: closing the run lets Temporal delete that."""
        if self._content_since is None or not self._chat.version:
            return
        due = self._content_since + min(RUN_SECONDS, self._chat.retention_seconds or RUN_SECONDS)
        if self._deadline is None or due < self._deadline[0]:
            if self._deadline:
                self._deadline[1].cancel()
            seconds = max(0.001, due - workflow.time())
            if workflow.patched("timer-summary"):
                self._deadline = due, asyncio.create_task(self._sleep_until_too_old(seconds))
            else:
                self._deadline = due, asyncio.get_running_loop().call_later(seconds, self._grow_too_old)

    async def _sleep_until_too_old(self, seconds: float) -> None:
        await workflow.sleep(seconds, summary=Plain("Until a new run begins, so that this one can be deleted"))
        self._grow_too_old()

    def _watch_wait(self) -> None:
        """The store holds the limit, so each new run sets the timer again."""
        until = self._chat.wait_until
        if self._wait_timer and (self._wait_timer[0] != until or self._wait_timer[1].done()):
            self._wait_timer[1].cancel()
            self._wait_timer = None
        if until and not self._wait_timer and not self._inbox:
            self._wait_timer = until, asyncio.create_task(self._wake_at(until))

    async def _wake_at(self, until: float) -> None:
        seconds = max(1, until - workflow.time())  # if the store's clock is behind Temporal's, it is asked again
        await workflow.sleep(seconds, summary=Plain("Until the wait limit, unless someone decides"))
        self.on_signal(wire.WAKE, ())

    def _grow_too_old(self) -> None:
        self._too_old = True

    def _label(self) -> None:
        """Search attributes for operators. Ordinary turns change none, and none names a person."""
        if not (self._searchable and self._chat.version):
            return
        wanted = {
            _TENANT: head(self._chat.tenant, _LABEL_BYTES),
            _AGENT: head(self._chat.agent, _LABEL_BYTES),
            _STATE: self._chat.state if self._chat.state in ("waiting", "failed") else "ok",
        }
        present = workflow.info().typed_search_attributes
        if changes := [key.value_set(value) for key, value in wanted.items() if present.get(key) != value]:
            workflow.upsert_search_attributes(changes)
