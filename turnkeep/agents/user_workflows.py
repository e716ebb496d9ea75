"""`run_workflow`: one of the user's own Temporal workflows, as a step of a tool."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.converter import DataConverter, WorkflowSerializationContext
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.agents.run import current_run, current_scope
from turnkeep.core import limits
from turnkeep.core.journal import Step, Wait
from turnkeep.core.notices import AwaitedWorkflow
from turnkeep.core.refusals import Misconfigured

_PASSING = RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.RESOURCE_EXHAUSTED
_RESULT, _FAILURE = b"r", b"f"
"""The first byte of a journaled ending."""

Result = TypeVar("Result")


async def run_workflow(
    workflow: str,
    *args: Any,
    task_queue: str,
    result_type: type | None = None,
    execution_timeout: timedelta | None = None,
) -> Any:
    """Start a workflow of this type once, and return its result or raise its `WorkflowFailureError`.

    Meanwhile the turn waits and holds no worker, so the calling tool runs again from its start. A stop cancels it.
    """
    run = current_run()
    if run is None or run.workflows is None:
        raise Misconfigured("This works only inside a turn: await it in an agent's async tool or a harness.")
    workflow, task_queue = limits.name("workflow's type", workflow), limits.name("task queue", task_queue)
    scope, client, steps = current_scope.get(), run.workflows.client, run.journal.steps
    number = scope.count("workflow")
    key, workflow_id = f"{scope.key}/workflow-{number}", f"{workflow}-{run.idempotency_key(scope)}-{number}"
    converter = client.data_converter.with_context(WorkflowSerializationContext(client.namespace, workflow_id))
    wait, started, ended = Wait(key, "workflow", workflow_id), f"{key}-started", f"{key}-ended"

    async def start() -> None:
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                workflow,
                args=args,
                id=workflow_id,
                task_queue=task_queue,
                execution_timeout=execution_timeout,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )

    # Both are journaled, because Temporal forgets a workflow some time after it has closed.
    if ended not in steps:
        if not run.journal.decision_on(wait):
            with run.step(key):
                run.journal.begin()
                await run.recorder.flush()  # the ID is made with the journal's salt
                # First, so that no workflow runs with nothing to cancel it.
                await run.workflows.watch(AwaitedWorkflow(run.context.chat_id, run.context.turn_id, workflow_id))
                if started not in steps:
                    await _despite_outages(start)
                    run.journal.add(started, Step(b""))
        await run.wait([wait])
        with run.step(key):
            run.journal.add(ended, Step(await _despite_outages(lambda: _ending(client, converter, workflow_id))))
    kind, data = steps[ended].value[:1], steps[ended].value[1:]
    if kind == _FAILURE:
        cause = converter.failure_converter.from_failure(Failure.FromString(data), converter.payload_converter)
        raise WorkflowFailureError(cause=cause)
    return converter.payload_converter.from_payload(Payload.FromString(data), result_type) if data else None  # type: ignore[arg-type]


async def _ending(client: Client, converter: DataConverter, workflow_id: str) -> bytes:
    try:
        result: RawValue | None = await client.get_workflow_handle(workflow_id, result_type=RawValue).result()
    except WorkflowFailureError as error:
        failure = Failure()
        converter.failure_converter.to_failure(error.cause, converter.payload_converter, failure)
        return _FAILURE + failure.SerializeToString()
    return _RESULT + (result.payload.SerializeToString() if result else b"")


async def _despite_outages(call: Callable[[], Awaitable[Result]]) -> Result:
    """A tool must not take Temporal's outage for its workflow's failure. The turn's time limit bounds this."""
    while True:
        try:
            return await call()
        except RPCError as error:
            if error.status not in _PASSING:
                raise
        await asyncio.sleep(1)
