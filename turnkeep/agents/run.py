"""One attempt at a turn, as an adapter sees it: the input, the answer, the journal and waits.

A turn resumes by replay. The agent starts over, and each step that had finished returns its journaled value.
To wait, a step parks; once every step in flight is parked, the attempt is cancelled and the turn waits.
"""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from turnkeep.agents.answer import Answer, TurnFailed
from turnkeep.core.journal import Call, Reply, Step, Wait
from turnkeep.core.limits import TOOL_RESULT_BYTES
from turnkeep.core.stream import Event
from turnkeep.core.text import clean, cut
from turnkeep.core.usage import Budget, Usage
from turnkeep.core.window import Window


class TurnContext(Struct, frozen=True, kw_only=True):
    """Who is asking, and where. An agent's dependencies are built from it."""

    tenant: str
    chat_id: str
    turn_id: str
    agent: str
    sender: str
    sender_is_person: bool
    data_subject: str | None = None


class Recorder(Protocol):
    """Where a run writes. What it is handed is stored within a moment, in order, or at the next `flush`."""

    def emit(self, event: Event) -> None: ...
    def journal(self, key: str, step: Step) -> None: ...
    def log(self, call: Call) -> None: ...

    async def flush(self) -> None:
        """Return once all is stored. It never returns if the turn was stopped or taken over."""

    async def hand_over(self, agent: str, message: str) -> str: ...


class ToolOutcome(NamedTuple):
    value: bytes
    """What the journal keeps."""
    result: str
    """What the execution log shows."""
    failed: bool = False
    finished: bool = True
    """False for a call that broke off to wait: it is not journaled, and runs again."""


def digest(*parts: object) -> str:
    """A part of a step's key. A model chooses call IDs and tool names, and keys are stored in the clear."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


@dataclass(eq=False)
class Scope:
    """A step in flight, or the run itself."""

    run: "Run"
    key: str
    outer: "Scope | None" = None
    parked: bool = False
    counts: Counter[str] = field(default_factory=Counter)

    def next_key(self, name: str) -> str:
        """A key for the next thing of this name that happens in the scope."""
        self.counts[name] += 1
        return f"{self.key}:{name}:{self.counts[name]}"


def _separator_after(text: str) -> str:
    return "\n\n" if text.strip() else ""


current_scope: ContextVar[Scope] = ContextVar("turnkeep_scope")


@dataclass(eq=False, kw_only=True)
class Run:
    context: TurnContext
    message: str
    input: Any
    """The message, or the object that the agent's input schema describes."""
    window: Window
    recorder: Recorder
    answer: Answer
    steps: Mapping[str, Step] = field(default_factory=dict)
    replies: Mapping[str, Reply] = field(default_factory=dict)
    budget: Budget | None = None
    usage: Usage = field(default_factory=Usage)
    """All that the turn has spent, in earlier attempts too."""

    def __post_init__(self) -> None:
        self.waits: dict[str, Wait] = {}
        self.all_parked = asyncio.Event()
        self._in_flight: set[Scope] = set()
        self._separator = ""
        self._limit, self._grants = self.budget, 0

    @property
    def text(self) -> str:
        return self.answer.text

    def say(self, piece: str) -> None:
        """Stream the next piece of the answer."""
        if piece:
            separator, self._separator = self._separator, ""
            self.answer.say(separator + piece)

    def think(self, piece: str) -> None:
        """Stream the next piece of reasoning."""
        self.answer.think(piece)

    def rewrite(self, text: str, last_reply: str = "") -> None:
        """Make this the answer so far: for structured output, or to take back a rejected or broken reply."""
        if last_reply:
            text += _separator_after(text) + last_reply
        self.answer.replace(text)
        self._separator = _separator_after(text)

    async def model_step(
        self, key: str, request: Callable[[], Awaitable[tuple[bytes, Usage]]], *, speaks: bool = True
    ) -> bytes:
        """Make a model request once. Only `request` calls `say`: a replay restores what it said.

        A request that does not speak, such as a nested agent's, may run beside one that does.
        """
        if step := self.steps.get(key):
            if step.said:
                self.answer.replace(self.text + step.said)
            return step.value
        await self._await_budget()
        with self._step(key) as scope:
            if speaks:
                self.answer.catch_up()
            await self.recorder.flush()
            before = self.text
            if speaks:
                self._separator = _separator_after(before)
            try:
                value, usage = await request()
            except asyncio.CancelledError:
                if not scope.parked:  # a provider bills for a request that is cut short, and does not say how much
                    self.usage += Usage(cost=None)
                raise
            except Exception:
                if speaks:  # a retry or a fallback model may follow
                    self.rewrite(before)
                raise
            self.meter(key, Step(value, self.text[len(before) :] if speaks else "", usage))
        return value

    async def plain_step(self, key: str, work: Callable[[], Awaitable[bytes]]) -> bytes:
        """Do other work once, with no line in the log."""
        if step := self.steps.get(key):
            return step.value
        with self._step(key):
            value = await work()
            self.recorder.journal(key, Step(value))
        return value

    def meter(self, key: str, step: Step) -> None:
        self.usage += step.usage or Usage()
        self.recorder.journal(key, step)

    async def tool_step(self, key: str, name: str, arguments: str, call: Callable[[], Awaitable[ToolOutcome]]) -> bytes:
        """Call a tool once, and log it. An exception is logged, not journaled."""
        if step := self.steps.get(key):
            return step.value
        entry = Call(key, "tool", clean(name), cut(clean(arguments), TOOL_RESULT_BYTES))
        with self._step(key):
            self.answer.catch_up()
            self.recorder.log(entry)
            self.recorder.emit(Event("tool_call", tool=entry.name))
            await self.recorder.flush()
            began = time.monotonic()
            try:
                outcome = await call()
            except Exception as error:
                self._log_end(entry, began, f"{type(error).__name__}: {error}", failed=True)
                raise
            self._log_end(entry, began, outcome.result, failed=outcome.failed)
            if outcome.finished:
                self.recorder.journal(key, Step(outcome.value))
            await self.recorder.flush()
        return outcome.value

    def _log_end(self, entry: Call, began: float, result: str, *, failed: bool) -> None:
        result, seconds = cut(clean(result), TOOL_RESULT_BYTES), round(time.monotonic() - began, 3)
        self.recorder.log(replace(entry, result=result, failed=failed, seconds=seconds))
        self.recorder.emit(Event("tool_result", tool=entry.name))

    async def wait(self, waits: Sequence[Wait]) -> list[Reply]:
        """The replies to these requests. Until all have one it does not return, and the turn waits."""
        if unanswered := [wait for wait in waits if wait.key not in self.replies]:
            self.waits.update((wait.key, wait) for wait in unanswered)
            scope = current_scope.get(None)
            while scope:
                scope.parked, scope = True, scope.outer
            self._check_parked_soon()
            await asyncio.Future()
        return [self.replies[wait.key] for wait in waits]

    async def _await_budget(self) -> None:
        while self.budget and self._limit and self._limit.is_reached(self.usage):
            [reply] = await self.wait([Wait(f"budget:{self._grants}", "budget")])
            if not reply.approved:
                raise TurnFailed("The turn reached its budget, and more was refused.")
            self._grants += 1
            self._limit = self._limit.raised_by(reply.tokens or self.budget.tokens, reply.cost or self.budget.cost)

    @contextmanager
    def _step(self, key: str) -> Iterator[Scope]:
        scope = Scope(self, key, current_scope.get(None))
        token = current_scope.set(scope)
        self._in_flight.add(scope)
        try:
            yield scope
        finally:
            current_scope.reset(token)
            self._in_flight.discard(scope)
            if self.waits:
                self._check_parked_soon()

    def _check_parked_soon(self) -> None:
        # The pause lets parallel tools that are about to start do so, and be finished before the wait.
        asyncio.get_running_loop().call_later(0.02, self._check_parked)

    def _check_parked(self) -> None:
        if all(scope.parked for scope in self._in_flight):
            self.all_parked.set()
