"""The sweep and the end of an erasure. Each is one activity, which keeps its place in the store."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from turnkeep.core import wire
from turnkeep.core.privacy import Swept

_UNTIL_DONE: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=1),
    "heartbeat_timeout": timedelta(seconds=15),
    "retry_policy": RetryPolicy(maximum_interval=timedelta(minutes=1)),
}


@workflow.defn(name=wire.SWEEP, sandboxed=False)
class Sweep:
    @workflow.run
    async def run(self) -> Swept:
        summary = wire.Plain("Apply retention, and revive stalled chats")
        swept: Swept = await workflow.execute_activity(
            wire.RUN_SWEEP, result_type=Swept, summary=summary, **_UNTIL_DONE
        )
        return swept


@workflow.defn(name=wire.ERASURE, sandboxed=False)
class Erasure:
    """One activity however many chats there are, so that its history does not tell their number."""

    @workflow.run
    async def run(self, erasure_id: str) -> None:
        summary = wire.Plain("Delete the erased chats' runs")
        await workflow.execute_activity(wire.FINISH_ERASURE, erasure_id, summary=summary, **_UNTIL_DONE)
