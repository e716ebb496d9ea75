"""What a running turn writes down: finished steps, log entries and what it waits for."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnkeep.core.endings import Finish
from turnkeep.core.memory import Memory
from turnkeep.core.parts import FilePart
from turnkeep.core.usage import BudgetReached, Usage

WaitKind = Literal["approval", "question", "budget", "event", "workflow"]
Decider = Literal["operators", "sender"]


MEMORY_STEP = "memory-"
"""Begins the key of a journal step that holds the memory as finished tools had left it. A count follows."""

_CALL_KEY = re.compile(r"/call-|/workflow-|(^|:)tool:")
"""A tool's or a workflow's steps. The last is how format 1 named a tool's."""

DepsPath = tuple[str | int, ...]
"""Leads to a value in an agent's dependencies: the run that they were given to, then a field or key at each level."""


class DepsChanges(Struct, frozen=True, omit_defaults=True):
    """What a tool call changed in the agent's dependencies."""

    order: int
    """Calls that ran side by side are restored in the order in which they finished."""
    before: list[tuple[DepsPath, bytes]] = []
    """Each changed place, with a hash of what it held before."""
    values: bytes = b""
    """What those places hold now, pickled."""
    problem: str | None = None
    """Set if the changes cannot be restored."""
    unfinished: dict[str, list[DepsPath]] = {}
    """Other calls that were still running, with the places that either may have changed."""


class Step(Struct, frozen=True, omit_defaults=True):
    """Something that a turn has done, kept so that it is never done again.

    Keys are paths. `agent/reply-2` is the third reply in the agent's own run, `agent/reply-2/call-…` a tool call that
    this reply asked for, and `agent/reply-2/call-…/run-…` the run of another agent inside that tool.
    """

    value: bytes
    said: str = ""
    usage: Usage | None = None
    kind: Literal["reply", "failure", "start", "result", "note"] = "note"
    """A model's `reply` or its provider's `failure`; a tool call's `start` or `result`; or a `note` of all else."""
    thought: str = ""
    finish: Finish = "complete"
    has_calls: bool = False
    seconds: float = 0
    """For a `failure`: how much of the time for retries it used up."""
    failed: bool = False
    """For a `result`: the tool raised an error."""
    changes: DepsChanges | None = None
    call_id: str = ""
    files: tuple[FilePart, ...] = ()
    """For a `result`: its files, which the turn has already. They are set with `call_id`, as its events have that."""


def has_calls(keys: Iterable[str]) -> bool:
    """Whether a journal with these keys records something that must not be done twice."""
    return any(map(_CALL_KEY.search, keys))


def spent_on(steps: Iterable[Step]) -> Usage:
    return sum((step.usage for step in steps if step.usage), Usage())


def files_by_call(steps: Iterable[Step]) -> dict[str, tuple[FilePart, ...]]:
    return {step.call_id: step.files for step in steps if step.files}


def memory_so_far(steps: Mapping[str, Step]) -> Memory | None:
    """For a turn that is stopped: its finished tool calls are carried, so what they did to the state stands too."""
    counts = [int(key.removeprefix(MEMORY_STEP)) for key in steps if key.startswith(MEMORY_STEP)]
    return msgspec.json.decode(steps[f"{MEMORY_STEP}{max(counts)}"].value, type=Memory) if counts else None


def for_retry(steps: Mapping[str, Step]) -> dict[str, Step]:
    """The steps of a failed turn that its retry goes on from. What they cost stays on the turn that paid it.

    Whatever led straight to the failure is left out, or the retry would only replay its way to the same end: the
    last replies, if no tool was called for them, and the last results, if they are errors.
    """
    last_request: dict[str, int] = {}
    for key, step in steps.items():
        if step.kind in ("reply", "failure"):
            run, number = _reply_of(key)
            last_request[run] = max(number, last_request.get(run, 0))
    last_kept: dict[str, int] = {}
    for key, step in steps.items():
        if step.kind == "start" or step.has_calls:
            run, number = _reply_of(key)
            if step.kind == "start" or number < last_request[run]:
                last_kept[run] = max(number, last_kept.get(run, 0))

    def is_kept(key: str, step: Step) -> bool:
        if step.kind == "reply" or step.failed:
            run, number = _reply_of(key)
            is_earlier = number < last_request.get(run, 0) if step.failed else number <= last_kept.get(run, -1)
            return is_earlier or f"{run}/done" in steps
        return step.kind != "failure" and not key.startswith(MEMORY_STEP)  # later turns may have changed the memory

    return {key: replace(step, usage=None) for key, step in steps.items() if is_kept(key, step)}


def _reply_of(key: str) -> tuple[str, int]:
    """The run that a step is part of, and the number of the reply in it."""
    run, _, rest = key.rpartition("/reply-")
    return run, int(rest.partition("/")[0])


class Call(Struct, frozen=True, omit_defaults=True):
    """One line of the execution log. It is written when the call starts and again when it ends."""

    key: str
    kind: Literal["tool", "title", "summary"]
    name: str
    arguments: str = ""
    result: str | None = None
    failed: bool = False
    seconds: float | None = None


class Details(Struct, frozen=True, omit_defaults=True):
    """The content of a request: for those who may decide it."""

    arguments: str | None = None
    question: str | None = None
    choices: tuple[str, ...] = ()
    asked_again_because: str | None = None
    budget: BudgetReached | None = None
    call_id: str | None = None
    """For an approval: that of the call's events and parts."""


class Wait(Struct, frozen=True):
    key: str
    """The same on every replay of the turn."""
    kind: WaitKind
    name: str = ""
    """The tool to approve, the event to wait for, or the ID of the workflow."""
    details: Details = Details()
    to: Decider | None = None
    """Whom an approval or a question is put to. None leaves that to the agent's `decided_by`."""


class Reply(Struct, frozen=True, omit_defaults=True):
    approved: bool = True
    text: str = ""
    """A question's answer, a refusal's note or an event's payload."""
    tokens: int | None = None
    cost: Decimal | None = None
    by: str | None = None
    """The name of whoever decided."""

    @property
    def verdict(self) -> Literal["approved", "denied"]:
        return "approved" if self.approved else "denied"


class Decision(Struct, frozen=True):
    """A reply, with the request as it was shown to whoever gave it."""

    asked: Wait
    reply: Reply
