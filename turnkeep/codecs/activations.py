"""Keeps a header or a memo from wedging a workflow.

Temporal's worker unpacks any payload that is marked as a "system payload" before it asks the data converter, and
fails the workflow task for ever if that does not work. Any sender can set the mark, and no public hook comes earlier.
"""

from collections.abc import Iterator

from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.worker import Worker

_MARK = "__temporal_system_payload"


def _fields(activation: WorkflowActivation) -> Iterator[Payload]:
    for job in activation.jobs:
        if (kind := job.WhichOneof("variant")) in ("signal_workflow", "do_update", "query_workflow"):
            yield from getattr(job, kind).headers.values()
        elif kind == "initialize_workflow":
            yield from job.initialize_workflow.headers.values()
            yield from job.initialize_workflow.memo.fields.values()


def ignore_system_payloads(worker: Worker) -> None:
    """turnkeep's workflows call no system operation, so for them the mark is never real."""
    assert worker._workflow_worker
    handle = worker._workflow_worker._handle_activation

    async def unmarked(activation: WorkflowActivation) -> None:
        for payload in _fields(activation):
            payload.metadata.pop(_MARK, None)
        await handle(activation)

    vars(worker._workflow_worker)["_handle_activation"] = unmarked
