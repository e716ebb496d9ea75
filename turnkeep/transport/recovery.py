"""After a restore, workflows know of a later database than there is. This brings them back in line with it."""

import asyncio
import logging

from temporalio.common import WorkflowIDConflictPolicy

from turnkeep.core import wire
from turnkeep.core.refusals import TurnkeepError
from turnkeep.services.privacy import cleanup, restoring
from turnkeep.store import stamps
from turnkeep.transport.backend import Backend
from turnkeep.transport.connection import with_retries
from turnkeep.transport.runs import Runs, on_task_queue

logger = logging.getLogger("turnkeep")

_WATCH_SECONDS = 10


async def watch_for_restores(backend: Backend) -> None:
    """A worker's background job. The recovery is a sweep, so that one worker does it and none forgets it."""
    store, task_queue = backend.store, backend.settings.task_queue
    while True:
        try:
            await store.renew_stamp()
            if (await store.read(stamps.read)).recovery:
                await with_retries(
                    lambda: backend.temporal.start_workflow(
                        wire.SWEEP,
                        id=f"{wire.SWEEP_PREFIX}{task_queue}-restore",
                        task_queue=task_queue,
                        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    ),
                    backend.settings.timeout,
                )
        except TurnkeepError as error:
            logger.warning("The database could not be checked for a restore, and will be again: %s", error)
        await asyncio.sleep(_WATCH_SECONDS)


async def recover(backend: Backend) -> None:
    """All of it is harmless where nothing was restored: lists are rebuilt, and chats' workflows start on demand."""
    store, runs = backend.store, Runs(backend.temporal, backend.settings.timeout)
    if not (recovery := (await store.read(stamps.read)).recovery):
        return
    after = ""
    while chats := await store.read(cleanup.running, after):  # their workflows have seen these turns end
        await asyncio.gather(*(backend.dispatcher.nudge(chat.id) for chat in chats))
        after = chats[-1].id
    after = ""
    while lists := await store.read(restoring.lists, after):
        await asyncio.gather(*(runs.end(wire.list_workflow(each.id), "Restored.") for each in lists))
        after = lists[-1].id
    await _end_workflows_without_keys(backend, runs)
    await store.write(stamps.end_recovery, recovery)


async def _end_workflows_without_keys(backend: Backend, runs: Runs) -> None:
    """Those of chats and lists that are newer than the backup. No task of theirs could ever succeed."""
    async for page in runs.pages(f"{on_task_queue(backend.settings.task_queue)} AND ExecutionStatus = 'Running'"):
        by_key = {wire.key_and_binding(run.id)[0]: run.id for run in page}
        for key_id in await backend.store.read(restoring.unknown_among, list(by_key)):
            await runs.end(by_key[key_id], "Restored to before it began.")
