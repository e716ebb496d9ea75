"""Workflows that face other services. Each is one activity, which Temporal retries without adding to the history."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from turnkeep.core import wire
from turnkeep.core.notices import AwaitedWorkflow, Dispatch
from turnkeep.core.wire import Plain

_ATTEMPT = timedelta(seconds=30)
_WEBHOOK_PERIOD = timedelta(days=3)
_SUMMARIES = {"signal": "Signal a workflow", "webhook": "Call a webhook", "cancel": "Cancel a tool's workflow"}


@workflow.defn(name=wire.DISPATCH, sandboxed=False)
class Dispatching:
    @workflow.run
    async def run(self, dispatch: Dispatch) -> None:
        is_webhook = dispatch.kind == "webhook"
        await workflow.execute_activity(
            wire.DELIVER,
            dispatch,
            start_to_close_timeout=_ATTEMPT,
            schedule_to_close_timeout=_WEBHOOK_PERIOD if is_webhook else None,
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=60 if is_webhook else 1)),
            summary=Plain(_SUMMARIES[dispatch.kind]),
        )


@workflow.defn(name=wire.WORKFLOW_WATCH, sandboxed=False)
class WorkflowWatch:
    """The user's workflow is no child of this one: its input and result would then be in this history too."""

    @workflow.run
    async def run(self, awaited: AwaitedWorkflow) -> None:
        await workflow.execute_activity(
            wire.CHECK_WORKFLOW,
            awaited,
            start_to_close_timeout=_ATTEMPT,
            retry_policy=RetryPolicy(timedelta(milliseconds=200), 1.3, maximum_interval=timedelta(seconds=30)),
            summary=Plain("Until a tool's workflow closes"),
        )
