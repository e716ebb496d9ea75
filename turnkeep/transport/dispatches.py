"""Hands the outbox of notices to Temporal, one workflow for each, which then delivers it."""

import asyncio
import logging
from contextlib import suppress

from temporalio.common import Priority, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from turnkeep.core import wire
from turnkeep.core.notices import Dispatch
from turnkeep.services.outward import dispatches
from turnkeep.store.wakeups import RECHECK_SECONDS
from turnkeep.transport.backend import Backend
from turnkeep.transport.connection import with_retries

logger = logging.getLogger("turnkeep")


async def keep_dispatching(backend: Backend) -> None:
    """A worker's background job. Several workers may hand over one row: Temporal starts its workflow once."""
    store = backend.store
    with store.wakeups.watch(dispatches.TOPIC, in_background=True) as watch:
        while True:
            try:
                while rows := await store.read(dispatches.oldest):
                    await asyncio.gather(*(_start(backend, each) for row in rows.values() for each in row))
                    await store.write(dispatches.forget, list(rows))
            except Exception as error:
                logger.warning("Notices could not be sent, and will be tried again: %s", type(error).__name__)
            await watch.woken(RECHECK_SECONDS)


async def _start(backend: Backend, dispatch: Dispatch) -> None:
    with suppress(WorkflowAlreadyStartedError):
        await with_retries(
            lambda: backend.temporal.start_workflow(
                wire.DISPATCH,
                dispatch,
                id=wire.DISPATCH_PREFIX + dispatch.id,
                task_queue=backend.settings.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                priority=Priority(wire.JOB_PRIORITY if dispatch.kind == "webhook" else wire.URGENT_PRIORITY),
            ),
            backend.settings.timeout,
        )
