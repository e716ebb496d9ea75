"""Messages that no client would send, made from real ones and sent with Temporal's bare API."""

import random
import uuid
from contextlib import suppress

from temporalio.api.common.v1 import Header, Memo, Payload, Payloads, WorkflowExecution, WorkflowType
from temporalio.api.enums.v1 import UpdateWorkflowExecutionLifecycleStage as Stage
from temporalio.api.enums.v1 import WorkflowIdConflictPolicy
from temporalio.api.query.v1 import WorkflowQuery
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.update.v1 import Input, Meta, Request, WaitPolicy
from temporalio.api.workflowservice import v1 as service
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.core.commands import KINDS

ODD_NAMES = ["wake", "rows", "page", "facts", "outcome", "nonsense", "é" * 100, "a\nb", "__temporal_x", "__stack_trace"]
NAMES = [*KINDS, *ODD_NAMES]
ODD_METADATA = [
    {},
    {"encoding": b"json/plain"},
    {"encoding": b"binary/null"},
    {"encoding": b"\xff"},
    {"encoding": b"binary/turnkeep"},
    {"encoding": b"binary/turnkeep-reference"},
    {"encoding": b"turnkeep/unopened"},
    # Temporal's SDK acts on these itself, before it asks a codec.
    {"encoding": b"json/external-storage-reference"},
    {"encoding": b"json/protobuf", "messageType": b"temporal.api.sdk.v1.ExternalStorageReference"},
    {"encoding": b"binary/turnkeep", "__temporal_external_storage_reference": b"true"},
    {"encoding": b"binary/protobuf", "__temporal_system_payload": b"true"},
]
_TURNED_DOWN = RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.RESOURCE_EXHAUSTED


def payloads_in(message):
    """Every payload anywhere in a protobuf message."""
    if isinstance(message, Payload):
        yield message
    elif hasattr(message, "ListFields"):
        for _, value in message.ListFields():
            yield from payloads_in(value)
    elif hasattr(message, "values") or hasattr(message, "extend"):
        for each in message.values() if hasattr(message, "values") else message:
            yield from payloads_in(each)


class Junk:
    def __init__(self, temporal, real, unsealed):
        """`real` holds (name, payload) pairs from histories, and `unsealed` a command that would apply if sealed."""
        self._service, self._namespace = temporal.workflow_service, temporal.namespace
        self._real, self._unsealed, self._random = real, unsealed, random.Random(7)

    def _spoilt(self, payload):
        pick, data = self._random, payload.data
        at = pick.randrange(len(data))
        flipped = data[:at] + bytes([data[at] ^ 1 << pick.randrange(8)]) + data[at + 1 :]
        plain = [self._unsealed, b"", b"null", b"[" * 5000, pick.randbytes(60)]
        return pick.choice(
            [
                payload,
                Payload(metadata=payload.metadata, data=pick.choice([data[:at], data + b"\0", flipped])),
                Payload(metadata=payload.metadata, data=b"\x02" + data[1:]),
                Payload(metadata=pick.choice(ODD_METADATA), data=data),
                Payload(metadata=pick.choice(ODD_METADATA), data=pick.choice(plain)),
            ]
        )

    def _fields(self):
        return {"x": self._spoilt(self._random.choice(self._real)[1])} if self._random.random() < 0.3 else {}

    def message(self):
        name, payload = self._random.choice(self._real)
        name = name if name and self._random.random() < 0.5 else self._random.choice(NAMES)
        arguments = [self._spoilt(payload) for _ in range(self._random.choice([0, 1, 1, 1, 1, 1, 2, 5]))]
        return name, Payloads(payloads=arguments), Header(fields=self._fields())

    async def _call(self, method, request):
        request.namespace = self._namespace
        try:
            return await method(request)
        except RPCError as error:
            if error.status == RPCStatusCode.CANCELLED:  # the server renews a connection every few minutes
                return await self._call(method, request)
            if error.status not in _TURNED_DOWN:
                raise

    async def signal(self, workflow_id, name, arguments, header):
        request = service.SignalWorkflowExecutionRequest(
            workflow_execution=WorkflowExecution(workflow_id=workflow_id),
            signal_name=name,
            input=arguments,
            header=header,
        )
        await self._call(self._service.signal_workflow_execution, request)

    async def update(self, workflow_id, name, arguments, header):
        request = service.UpdateWorkflowExecutionRequest(
            workflow_execution=WorkflowExecution(workflow_id=workflow_id),
            wait_policy=WaitPolicy(lifecycle_stage=Stage.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED),
            request=Request(
                meta=Meta(update_id=uuid.uuid4().hex), input=Input(name=name, args=arguments, header=header)
            ),
        )
        with suppress(RPCError):  # as when its run continues as new
            return await self._call(self._service.update_workflow_execution, request)

    async def query(self, workflow_id, name, arguments, header):
        request = service.QueryWorkflowRequest(
            execution=WorkflowExecution(workflow_id=workflow_id),
            query=WorkflowQuery(query_type=name, query_args=arguments, header=header),
        )
        with suppress(RPCError):
            await self._call(self._service.query_workflow, request)

    async def restart(self, workflow_id, kind, task_queue, arguments, fields):
        request = service.StartWorkflowExecutionRequest(
            namespace=self._namespace,
            workflow_id=workflow_id,
            workflow_type=WorkflowType(name=kind),
            task_queue=TaskQueue(name=task_queue),
            request_id=uuid.uuid4().hex,
            workflow_id_conflict_policy=WorkflowIdConflictPolicy.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
            input=Payloads(payloads=arguments),
            header=Header(fields=fields),
            memo=Memo(fields=fields),
        )
        await self._service.start_workflow_execution(request, retry=True)
