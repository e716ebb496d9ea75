"""What an operator can do to a workflow. Each function says whether it found anything to do it to."""

import random
import uuid

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType, ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client
from temporalio.service import RPCError

_ALL_MESSAGES = [
    ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL,
    ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE,
]


async def terminate(temporal: Client, workflow_id: str) -> bool:
    try:
        await temporal.get_workflow_handle(workflow_id).terminate()
    except RPCError:
        return False
    return True


async def reset(temporal: Client, workflow_id: str, place: float, *, reapply: bool) -> bool:
    """Go back to the workflow task at this fraction of the run. Without `reapply`, later messages are dropped."""
    try:
        events = (await temporal.get_workflow_handle(workflow_id).fetch_history()).events
        tasks = [event.event_id for event in events if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED]
        if not tasks:
            return False
        run_id = (await temporal.get_workflow_handle(workflow_id).describe()).run_id
        await temporal.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace=temporal.namespace,
                workflow_execution=WorkflowExecution(workflow_id=workflow_id, run_id=run_id),
                workflow_task_finish_event_id=tasks[int(place * len(tasks))],
                reset_reapply_exclude_types=[] if reapply else _ALL_MESSAGES,
                request_id=str(uuid.uuid4()),
            )
        )
    except RPCError:
        return False
    return True


async def upset(temporal: Client, workflow_id: str, how: str, dice: random.Random) -> bool:
    place, reapply = dice.random(), dice.random() < 0.5
    if how == "terminated":
        return await terminate(temporal, workflow_id)
    return await reset(temporal, workflow_id, place, reapply=reapply)
