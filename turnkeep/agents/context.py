"""What a tool or a harness can do from inside its turn."""

import uuid
from collections.abc import Sequence

from turnkeep.agents.run import Scope, TurnContext, current_scope
from turnkeep.core import limits
from turnkeep.core.journal import Details, Reply, Wait, WaitKind
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.text import clean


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
    context = scope.run.context
    return str(uuid.uuid5(uuid.UUID(context.chat_id), f"{context.turn_id}\n{scope.key}"))


async def _wait(kind: WaitKind, name: str, details: Details) -> Reply:
    scope = _scope()
    [reply] = await scope.run.wait([Wait(scope.next_key(kind), kind, name, details)])
    return reply


async def ask(question: str, choices: Sequence[str] = ()) -> str:
    """Ask a person a question and wait for the answer. Give choices if the answer must be one of them."""
    # Models read the line above. A tool that calls this runs again from its start once the answer has come.
    details = Details(question=limits.content("question", question), choices=tuple(map(clean, choices)))
    return (await _wait("question", "", details)).text


async def wait_for_event(name: str) -> str:
    """Wait for a named outside event and return its payload. The calling tool runs again from its start."""
    return (await _wait("event", limits.name("event name", name), Details())).text


async def hand_over(agent: str, message: str | None = None) -> str:
    """For the router: have another agent answer next, by default the same message. Returns that turn's ID."""
    run = _scope().run
    return await run.recorder.hand_over(agent, run.message if message is None else message)
