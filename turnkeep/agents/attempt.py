"""Runs an agent on a turn until it ends, waits for someone, or has to pause for its provider."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from turnkeep.agents.answer import Draft
from turnkeep.agents.context import renew_hand_over
from turnkeep.agents.failures import TurnFailed, agent_changed, describe
from turnkeep.agents.protocol import Adapter
from turnkeep.agents.providers.faults import causes, failure_of
from turnkeep.agents.replies import Replies
from turnkeep.agents.run import Run, Scope, current_scope
from turnkeep.core.endings import Ending
from turnkeep.core.journal import Wait
from turnkeep.core.parts import FilePart, SourcePart
from turnkeep.core.refusals import Refused
from turnkeep.core.stream import Event, EventType

_UNWIND_SECONDS = 5


class Waiting(NamedTuple):
    waits: list[Wait]


class Paused(NamedTuple):
    seconds: float


Outcome = Ending | Waiting | Paused


async def attempt(adapter: Adapter, run: Run, report: Callable[[BaseException], None]) -> Outcome:
    """`report` is given the exception that fails the turn."""
    answering = asyncio.create_task(_answer(adapter, run))
    racing: list[asyncio.Future[Any]] = [answering, run.failure, run.parked]
    try:
        done, _ = await asyncio.wait(racing, timeout=run.rules.time_limit, return_when=asyncio.FIRST_COMPLETED)
    finally:
        if answering.cancel():
            await asyncio.wait([answering], timeout=_UNWIND_SECONDS)
    error: BaseException | None
    if run.failure in done:
        error = run.failure.result()
    elif answering in done:
        error = (
            TurnFailed("agent_error", "The agent cancelled itself.") if answering.cancelled() else answering.result()
        )
    elif run.parked in done:
        run.answer.catch_up()
        return Waiting(run.waits) if run.waits else Paused(run.pause or 0)
    else:
        sentence = f"The agent did not finish within its time limit of {run.rules.time_limit:g} seconds."
        error = TurnFailed("time_limit", sentence)
    if error is None:
        return _done(run)
    report(error)
    return _failed(run, error)


async def _answer(adapter: Adapter, run: Run) -> BaseException | None:
    current_scope.set(Scope(run, ""))
    _journal_nested_runs()
    try:
        if run.journal.kind != adapter.kind:
            raise agent_changed(f"It was of the kind {run.journal.kind}, and is now of the kind {adapter.kind}.")
        if run.state_type:
            run.context = replace(run.context, state=run.state_type.load(run.memory))
        await adapter.answer(run)
        run.memory = run.memory_now()
        replies = Replies(run)
        if skipped := replies.skipped_calls():
            raise agent_changed(f"It ended without the finished call of {skipped[0]}.")
        await renew_hand_over(run)
        replies.note_done()
        run.answer.close()
    except (Exception, SystemExit) as error:
        return error
    return None


def _journal_nested_runs() -> None:
    """An agent of any kind may run one of either SDK. Whoever has such an agent has imported its SDK."""
    if "pydantic_ai" in sys.modules:
        from turnkeep.agents.pydantic_ai import adapter

        adapter.journal_nested_runs()
    if hasattr(sys.modules.get("agents"), "RunConfig"):
        from turnkeep.agents.openai_agents import runner

        runner.journal_nested_runs()


def _done(run: Run) -> Ending:
    for part in run.parts:
        if isinstance(part, SourcePart | FilePart):
            kind: EventType = "source" if isinstance(part, SourcePart) else "file"
            run.recorder.emit(Event(kind, part=replace(part, opaque=None)))
    return Ending(
        "done",
        *run.answer.draft,
        run.usage,
        finish=run.finish,
        parts=run.parts,
        files=run.files.made,
        output_type=run.output_type,
        memory=run.memory,
    )


def _failed(run: Run, error: BaseException) -> Ending:
    failure = _explained(run, error).failure
    run.answer.drop_unshown()
    if failure.code in ("guardrail", "output_rejected"):
        run.answer.replace(Draft())
        run.answer.close()
    return Ending("failed", "", run.answer.draft.reasoning, run.usage, failure=failure)


def _explained(run: Run, error: BaseException) -> TurnFailed:
    chain = list(causes(error))
    if own := next((each for each in chain if isinstance(each, TurnFailed)), None):
        return own
    if isinstance(error, Refused):  # as from `hand_over`. A refusal's sentence holds no content
        return TurnFailed("agent_error", str(error))
    from_provider = next((each for each in chain if any(each is known for known in run.provider_errors)), None)
    if from_provider and (failure := failure_of(from_provider)):
        return failure
    if not from_provider and run.has_replayed and (skipped := Replies(run).skipped_calls()):
        return agent_changed(f"It failed before it came to the finished call of {skipped[0]}. {describe(error)}")
    return TurnFailed("agent_error", "The agent failed with an error. An operator can see which.", describe(error))
