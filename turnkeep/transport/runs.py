"""Looking at, ending and deleting a workflow's runs. None of it needs a worker."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

from cachetools import TTLCache
from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.client import WorkflowExecution as ListedRun
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.transport.connection import with_retries

Result = TypeVar("Result")

_ASK_AGAIN_SECONDS = 300


def on_task_queue(task_queue: str) -> str:
    quoted = task_queue.replace("\\", "\\\\").replace("'", "\\'")
    return f"TaskQueue = '{quoted}'"


class Runs:
    def __init__(self, temporal: Client, timeout: float) -> None:
        self._temporal, self._timeout = temporal, timeout
        # Each request queues a task in Temporal, and waiting tasks hold up later deletions.
        self._asked: TTLCache[str, bool] = TTLCache(100_000, _ASK_AGAIN_SECONDS)

    async def _if_there(self, call: Callable[[], Awaitable[Result]]) -> Result | None:
        async def attempt() -> Result | None:
            try:
                return await call()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND or "amespace" in error.message:
                    raise
                return None

        return await with_retries(attempt, self._timeout)

    async def latest(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        return await self._if_there(self._temporal.get_workflow_handle(workflow_id).describe)

    async def is_open(self, workflow_id: str) -> bool:
        found = await self.latest(workflow_id)
        return found is not None and found.status == WorkflowExecutionStatus.RUNNING

    async def pages(self, query: str, page_size: int = 500) -> AsyncIterator[Sequence[ListedRun]]:
        pages = self._temporal.list_workflows(query, page_size=page_size)
        while True:
            await with_retries(pages.fetch_next_page, self._timeout)
            yield pages.current_page or ()
            if not pages.next_page_token:
                return

    async def end(self, workflow_id: str, reason: str, run_id: str | None = None) -> None:
        handle = self._temporal.get_workflow_handle(workflow_id, run_id=run_id)
        await self._if_there(lambda: handle.terminate(reason=reason))

    async def delete_schedule(self, name: str) -> None:
        await self._if_there(self._temporal.get_schedule_handle(name).delete)

    async def inputs(self, workflow_id: str, run_id: str | None = None) -> list[Payload]:
        """What a run, by default the latest, was started and signalled with, still sealed."""
        history = await self._if_there(self._temporal.get_workflow_handle(workflow_id, run_id=run_id).fetch_history)
        return [
            payload
            for event in (history.events if history else ())
            for sent in (
                event.workflow_execution_started_event_attributes,
                event.workflow_execution_signaled_event_attributes,
            )
            for payload in sent.input.payloads
        ]

    async def delete(self, workflow_id: str) -> bool:
        """Ask for every run to be deleted, which Temporal does later. Returns whether there was any."""

        async def listed() -> list[str | None]:
            return [run.run_id async for run in self._temporal.list_workflows(f"WorkflowId = '{workflow_id}'")]

        found = False
        for run_id in (*await with_retries(listed, self._timeout), None):  # a search lags, so ask for the latest too
            run = await self._if_there(self._temporal.get_workflow_handle(workflow_id, run_id=run_id).describe)
            found = found or run is not None
            if run and run.run_id not in self._asked:
                await self._delete_run(WorkflowExecution(workflow_id=workflow_id, run_id=run.run_id))
        return found

    async def _delete_run(self, run: WorkflowExecution) -> None:
        request = DeleteWorkflowExecutionRequest(namespace=self._temporal.namespace, workflow_execution=run)
        await self._if_there(lambda: self._temporal.workflow_service.delete_workflow_execution(request))
        self._asked[run.run_id] = True
