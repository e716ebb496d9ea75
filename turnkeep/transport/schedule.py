"""The Temporal Schedule that starts a task queue's sweeps."""

import logging
import time
from dataclasses import replace
from datetime import timedelta

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    ScheduleSpec,
    ScheduleUpdate,
    ScheduleUpdateInput,
)

from turnkeep.core import wire
from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.settings import Settings
from turnkeep.transport.connection import with_retries

logger = logging.getLogger("turnkeep")


async def schedule_sweeps(temporal: Client, settings: Settings) -> None:
    """A worker's background job. A schedule that is there keeps its state, such as paused, but takes this interval."""
    try:
        await with_retries(lambda: _create_or_update(temporal, settings), settings.timeout)
    except (Misconfigured, Unavailable) as error:
        logger.warning(
            "The sweep's schedule could not be set. If there is none, run `turnkeep sweep` regularly. %s", error
        )


async def _create_or_update(temporal: Client, settings: Settings) -> None:
    name, seconds = wire.SWEEP_PREFIX + settings.task_queue, max(1, round(settings.sweep_seconds))
    # Counted from now rather than from the hour, so that task queues do not all sweep at once.
    interval = ScheduleIntervalSpec(timedelta(seconds=seconds), timedelta(seconds=int(time.time() - 1) % seconds))
    spec = ScheduleSpec(intervals=[interval])

    def with_interval(found: ScheduleUpdateInput) -> ScheduleUpdate | None:
        schedule = found.description.schedule
        is_same = [each.every for each in schedule.spec.intervals] == [interval.every]
        return None if is_same else ScheduleUpdate(replace(schedule, spec=spec))

    try:
        action = ScheduleActionStartWorkflow(wire.SWEEP, id=name, task_queue=settings.task_queue)
        await temporal.create_schedule(name, Schedule(action, spec))
    except ScheduleAlreadyRunningError:
        await temporal.get_schedule_handle(name).update(with_interval)
