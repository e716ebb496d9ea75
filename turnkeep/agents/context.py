"""What a tool or a harness can do from inside its turn."""

import inspect
from collections.abc import Sequence
from typing import get_args

import msgspec

from turnkeep.agents.run import Run, Scope, TurnContext, current_scope
from turnkeep.core import limits
from turnkeep.core.journal import Decider, Details, Reply, Step, Wait, WaitKind
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.text import clean

_HAND_OVER = "hand-over"


def _scope() -> Scope:
    if scope := current_scope.get(None):
        return scope
    raise Misconfigured("This works only inside a turn: call it from an agent's tool or a harness.")


def current_turn() -> TurnContext:
    """Who is asking, and in which chat."""
    return _scope().run.context


def idempotency_key() -> str:
    """A key that is the same each time this tool call runs, for services that must act once."""
    scope = _scope()
    return scope.run.idempotency_key(scope)


async def _wait(kind: WaitKind, name: str, details: Details, to: Decider | None = None) -> Reply:
    scope = _scope()
    [reply] = await scope.run.wait([Wait(f"{scope.key}/{kind}", kind, name, details, to)])
    return reply


async def ask(question: str, choices: Sequence[str] = (), *, to: Decider | None = None) -> str:
    """Ask a person a question and wait for the answer. Give choices if the answer must be one of them."""
    # Models read the line above. A tool that calls this runs again from its start once the answer has come.
    details = Details(question=limits.content("question", question), choices=tuple(map(clean, choices)))
    whom = None if to is None else limits.choice("addressee of a question", to, get_args(Decider))
    return (await _wait("question", "", details, whom)).text


# An agent may have `ask` itself as a tool. Its model must not choose who answers, so the SDKs are not shown `to`.
_whole = inspect.signature(ask)
ask.__signature__ = _whole.replace(parameters=list(_whole.parameters.values())[:-1])  # type: ignore[attr-defined]


async def wait_for_event(name: str) -> str:
    """Wait for a named outside event and return its payload. The calling tool runs again from its start."""
    return (await _wait("event", limits.name("event name", name), Details())).text


async def hand_over(agent: str, message: str | None = None) -> str:
    """For the router: have another agent answer next, by default the same message. Returns that turn's ID."""
    run = _scope().run
    message = run.message if message is None else message
    turn_id = await run.recorder.hand_over(agent, message)
    if _HAND_OVER not in run.journal.steps:
        run.journal.add(_HAND_OVER, Step(msgspec.json.encode((agent, clean(message)))))
    return turn_id


async def renew_hand_over(run: Run) -> None:
    """A failed turn's hand-over ends with it, and its retry does not run the finished tool that made it."""
    if (step := run.journal.steps.get(_HAND_OVER)) and run.is_retry:
        await run.recorder.hand_over(*msgspec.json.decode(step.value))
