"""One attempt at a turn, as an adapter sees it: the input, the answer, the journal and waits.

A turn resumes by replay. The agent starts over, and each step that had finished returns its journaled value.
To wait, a step parks; once every step in flight is parked, the attempt is cancelled and the turn waits.
"""

import asyncio
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NoReturn, Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from opentelemetry.trace import Span
from temporalio.client import Client

from turnkeep.agents.answer import Answer
from turnkeep.agents.deps.tracker import DepsTracker
from turnkeep.agents.failures import TurnFailed
from turnkeep.agents.files import Files
from turnkeep.agents.journal import Journal, asked_again, shown
from turnkeep.agents.providers.gathering import Release
from turnkeep.agents.state import StateType
from turnkeep.core.endings import Finish
from turnkeep.core.journal import MEMORY_STEP, Call, Decider, Decision, Details, Reply, Step, Wait, spent_on
from turnkeep.core.memory import Memory
from turnkeep.core.notices import AwaitedWorkflow
from turnkeep.core.parts import FilePart, StoredPart
from turnkeep.core.stream import Event
from turnkeep.core.usage import Budget, BudgetReached, Usage
from turnkeep.core.window import History, Window
from turnkeep.tracing import CONVERSATION_ID, Attributes, Tracing

_SETTLE_SECONDS = 0.02
"""Lets parallel tools that are about to start do so, and be finished before the wait."""
_FIRST_STATE = "first-state"
"""The key of a journal step with a digest of the state that the first tool started from."""


class TurnContext(Struct, frozen=True, kw_only=True):
    """Who is asking, and where. An agent's dependencies are built from it."""

    tenant: str
    chat_id: str
    turn_id: str
    agent: str
    sender: str
    sender_is_person: bool
    data_subject: str | None = None
    state: Any = None
    """The chat's state, if the agent was added with `state=`. What the turn changes in it lasts."""
    context: Mapping[str, Any] = {}
    """What was sent beside the message. No model or reader is given it."""

    def __repr__(self) -> str:
        return f"TurnContext(chat_id={self.chat_id!r}, turn_id={self.turn_id!r})"


class Rules(Struct, frozen=True, kw_only=True):
    """The options of `App.add` that bound a turn."""

    budget: Budget | None = None
    stream: bool | None = None
    max_requests: int = 50
    retry_seconds: float = 600
    time_limit: float = 1800
    """Seconds for one stretch of a turn, between waits."""
    wait_limit: float | None = None
    decided_by: Decider | Mapping[str, Decider] = "operators"

    def addressed(self, wait: Wait) -> Wait:
        if wait.to or wait.kind not in ("approval", "question"):
            return wait
        whom = self.decided_by
        return replace(wait, to=whom if isinstance(whom, str) else whom.get(wait.name or "ask"))


class Recorder(Protocol):
    """Where a run writes. What it is handed is stored within a moment, in order, or at the next `flush`."""

    def emit(self, event: Event) -> None: ...
    def journal(self, key: str, step: Step) -> None: ...
    def log(self, call: Call) -> None: ...

    def before_write(self, release: Release) -> None:
        """Call this just before the next write of text, which waits a moment for it."""

    async def flush(self) -> None:
        """Return once all is stored. It never returns if the turn was stopped or taken over."""

    async def hand_over(self, agent: str, message: str) -> str: ...


class Workflows(Protocol):
    """The way to the user's own workflows."""

    client: Client

    async def watch(self, awaited: AwaitedWorkflow) -> None:
        """Have the turn's wait settled when the workflow closes, and the workflow cancelled if the turn ends first."""


@dataclass(eq=False)
class Scope:
    """A step in flight, or the run itself."""

    run: "Run"
    key: str
    outer: "Scope | None" = None
    is_tool: bool = False
    parked: bool = False
    counts: Counter[object] = field(default_factory=Counter)

    def count(self, what: object) -> int:
        """How often the same has happened in this scope before."""
        self.counts[what] += 1
        return self.counts[what] - 1


current_scope: ContextVar[Scope] = ContextVar("turnkeep_scope")


@dataclass(eq=False, kw_only=True)
class Run:
    context: TurnContext
    origin: tuple[str, str]
    """The chat and turn in which the message was first sent. A retry's idempotency keys are those of that turn."""
    message: str
    input: Any
    """The message, or the object that the agent's input schema describes."""
    message_files: Sequence[FilePart] = ()
    files: Files
    history: History
    window: Window
    memory: Memory
    """As the turn before left it, until this one has ended."""
    state_type: StateType | None = None
    workflows: Workflows | None = None
    rules: Rules
    tracing: Tracing = field(default_factory=Tracing)
    recorder: Recorder
    journal: Journal
    answer: Answer
    accepted_message: asyncio.Future[str]
    """The message as the agent passed it to its model, once its input guardrails have let it through."""

    def __post_init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        orders = (step.changes.order for step in self.journal.steps.values() if step.changes)
        self.deps = DepsTracker(max(orders, default=0))
        self.finish: Finish = "complete"
        self.parts: list[StoredPart] = []
        self.output_type: str | None = None
        self.waits: list[Wait] = []
        self.pause: float | None = None
        """Seconds until a provider may be tried again, if that is too long to keep a worker's slot for."""
        self.parked: asyncio.Future[None] = self.loop.create_future()
        self.failure: asyncio.Future[TurnFailed] = self.loop.create_future()
        self.provider_errors: list[BaseException] = []
        """Those that model requests raised. The same error from a tool's own HTTP call means something else."""
        self.visited: set[str] = set()
        """The keys of the runs and tool calls that this attempt has come to."""
        self.restored: set[str] = set()
        """The keys of the results whose changes to the dependencies are in place."""
        self.overflowed = False
        """Whether the agent's own model has refused a request for its length."""
        self.has_replayed = False
        """Whether the agent has come as far as a journaled reply. An error before that says nothing of the journal."""
        self.cut_off = Usage()
        """What requests had cost that were cancelled, and so are not journaled."""
        self._used_decisions: set[int] = set()
        self._in_flight: set[Scope] = set()
        self._limit, self._grants = self.rules.budget, 0
        self._may_be_rejected = False

    @property
    def usage(self) -> Usage:
        """All that the turn has spent, in earlier attempts too."""
        return spent_on(self.journal.steps.values()) + self.cut_off

    @property
    def in_flight(self) -> frozenset[Scope]:
        return frozenset(self._in_flight)

    @property
    def is_retry(self) -> bool:
        return self.origin != (self.context.chat_id, self.context.turn_id)

    def span(self, operation: str, name: str | None, facts: Attributes) -> AbstractContextManager[Span]:
        known = {"gen_ai.operation.name": operation, CONVERSATION_ID: self.context.chat_id}
        return self.tracing.span(f"{operation} {name or ''}".strip(), {**known, **facts})

    def idempotency_key(self, scope: Scope) -> str:
        former = self.journal.steps.get(f"{scope.key}/former-key")
        chat_id, turn_id = self.origin
        return str(uuid.uuid5(uuid.UUID(chat_id), f"{turn_id}\n{former.value.decode() if former else scope.key}"))

    def memory_now(self) -> Memory:
        return self.state_type.saved_in(self.memory, self.context.state) if self.state_type else self.memory

    @property
    def newer_state(self) -> object | None:
        """For a retry: the chat's state, if other turns have changed it since the failed one began."""
        first = self.journal.steps.get(_FIRST_STATE)
        has_changed = first and self.state_type and first.value != self.state_type.digest(self.memory)
        return self.context.state if has_changed else None

    def note_memory(self) -> None:
        """Journal the state for a stop, which ends the turn from outside."""
        if self.state_type:
            if _FIRST_STATE not in self.journal.steps:
                self.journal.add(_FIRST_STATE, Step(self.state_type.digest(self.memory)))
            with suppress(TurnFailed):  # a later tool may yet mend it
                count = sum(key.startswith(MEMORY_STEP) for key in self.journal.children(""))
                self.journal.add(f"{MEMORY_STEP}{count}", Step(msgspec.json.encode(self.memory_now())))

    def accept_message(self, message: str) -> None:
        if not self.accepted_message.done():
            self.accepted_message.set_result(message)
            self.expect_reply(may_be_rejected=self._may_be_rejected)

    def expect_reply(self, *, may_be_rejected: bool) -> None:
        """Decide whether readers get the model's next reply as it is written."""
        self._may_be_rejected = may_be_rejected
        self.answer.is_in_doubt = may_be_rejected or not self.accepted_message.done()
        self.answer.held = self.answer.is_in_doubt if self.rules.stream is None else not self.rules.stream

    async def fail(self, failure: TurnFailed) -> NoReturn:
        """End the turn from anywhere. An exception would not do: SDKs and tools catch those, and go on."""
        if not self.failure.done():
            self.failure.set_result(failure)
        await asyncio.Future()
        raise failure

    async def wait(self, waits: Sequence[Wait]) -> list[Reply]:
        """The replies to these requests. Until all have one it does not return, and the turn waits."""
        decisions = [self._decision_on(wait) for wait in waits]
        for wait in (wait for wait, decision in zip(waits, decisions, strict=True) if not decision):
            was_other = any(id(each) not in self._used_decisions for each in self.journal.decisions(wait.key))
            self.waits.append(self.rules.addressed(asked_again(wait) if was_other and wait.kind != "event" else wait))
        if not all(decisions):
            self.journal.begin()
            await self.park()
        return [decision.reply for decision in decisions if decision]

    def _decision_on(self, wait: Wait) -> Decision | None:
        may_repeat = wait.kind in ("question", "event")  # a tool may ask the same again, in a loop
        repeat = current_scope.get().count((wait.key, shown(wait))) if may_repeat else 0
        if decision := self.journal.decision_on(wait, repeat):
            self._used_decisions.add(id(decision))
        return decision

    async def await_budget(self) -> None:
        while (budget := self.rules.budget) and self._limit and self._limit.is_reached(self._known_spending()):
            reached = BudgetReached.of(self._known_spending(), self._limit, budget)
            wait = Wait(f"budget:{self._grants}", "budget", details=Details(budget=reached))
            if any(other.key == wait.key for other in self.waits):  # a nested agent has reached it too
                await self.park()
            [reply] = await self.wait([wait])
            if not reply.approved:
                await self.fail(TurnFailed("budget_refused", "The turn reached its budget, and more was refused."))
            self._grants += 1
            self._limit = self._limit.raised_by(reply.tokens or budget.tokens, reply.cost or budget.cost)

    def _known_spending(self) -> Usage:
        """One broken stream makes the turn's cost unknown. The budget still counts all that is known."""
        costs = (step.usage.cost or Decimal(0) for step in self.journal.steps.values() if step.usage)
        usage = self.usage
        return Usage(usage.requests, usage.input_tokens, usage.output_tokens, sum(costs, Decimal(0)))

    async def park(self) -> NoReturn:
        scope = current_scope.get(None)
        while scope:
            self.deps.pause(scope.key)
            scope.parked, scope = True, scope.outer
        self.loop.call_later(_SETTLE_SECONDS, self._check_parked)
        await asyncio.Future()
        raise AssertionError

    @contextmanager
    def step(self, key: str, *, is_tool: bool = False) -> Iterator[Scope]:
        scope = Scope(self, key, current_scope.get(None), is_tool)
        token = current_scope.set(scope)
        self._in_flight.add(scope)
        try:
            yield scope
        finally:
            current_scope.reset(token)
            self._in_flight.discard(scope)
            if self.waits or self.pause:
                self.loop.call_later(_SETTLE_SECONDS, self._check_parked)

    def _check_parked(self) -> None:
        if not self.parked.done() and all(scope.parked for scope in self._in_flight):
            self.parked.set_result(None)


def current_run() -> Run | None:
    """The turn that this code runs in. A sync tool's own event loop is outside it: the journal is out of reach."""
    scope = current_scope.get(None)
    return scope.run if scope and scope.run.loop is asyncio.get_running_loop() else None
