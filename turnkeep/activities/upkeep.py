"""The activities of the sweep and of an erasure. Both may be cut off and run again."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from turnkeep.activities.heartbeats import HEARTBEAT_SECONDS
from turnkeep.core import wire
from turnkeep.core.privacy import Swept
from turnkeep.transport.backend import Backend
from turnkeep.transport.eraser import Eraser
from turnkeep.transport.sweep import Sweeper

Result = TypeVar("Result")


async def _until_shutdown(work: Coroutine[Any, Any, Result]) -> Result:
    """Heartbeat, and keep no worker from stopping: another will take the work up."""
    working, stopping = asyncio.create_task(work), asyncio.create_task(activity.wait_for_worker_shutdown())
    try:
        while not (working.done() or stopping.done()):
            activity.heartbeat()
            await asyncio.wait([working, stopping], timeout=HEARTBEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            return working.result()
        raise ApplicationError("The worker is stopping.", category=ApplicationErrorCategory.BENIGN)
    finally:
        working.cancel()
        stopping.cancel()


class Upkeep:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @activity.defn(name=wire.RUN_SWEEP)
    async def sweep(self) -> Swept:
        return await _until_shutdown(Sweeper(self._backend).run())

    @activity.defn(name=wire.FINISH_ERASURE)
    async def finish_erasure(self, erasure_id: str) -> None:
        await _until_shutdown(Eraser(self._backend, erasure_id).finish())
