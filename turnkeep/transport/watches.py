"""Starts the workflow that tells a waiting turn when its tool's workflow has closed."""

import hashlib

from temporalio.common import WorkflowIDConflictPolicy

from turnkeep.core import wire
from turnkeep.core.notices import AwaitedWorkflow
from turnkeep.transport.backend import Backend
from turnkeep.transport.connection import with_retries


async def watch(
    backend: Backend,
    awaited: AwaitedWorkflow,
    task_queue: str,
    if_running: WorkflowIDConflictPolicy = WorkflowIDConflictPolicy.USE_EXISTING,
) -> None:
    workflow_id = wire.WATCH_PREFIX + hashlib.sha256(repr(awaited).encode()).hexdigest()[:32]
    await with_retries(
        lambda: backend.temporal.start_workflow(
            wire.WORKFLOW_WATCH, awaited, id=workflow_id, task_queue=task_queue, id_conflict_policy=if_running
        ),
        backend.settings.timeout,
    )
