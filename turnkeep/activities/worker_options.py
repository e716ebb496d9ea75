"""turnkeep's options for Temporal's `Worker`, merged with the user's."""

from dataclasses import replace
from datetime import timedelta

from temporalio.common import VersioningBehavior
from temporalio.worker import WorkerConfig

from turnkeep.activities.capacity import WAITING_IN_PLACE
from turnkeep.activities.heartbeats import HEARTBEAT_SECONDS
from turnkeep.core.refusals import Misconfigured

_SPARE_SLOTS = 100
"""For erasures, sweeps and turning turns away. With these free, a full worker still polls."""

_DEFAULTS: WorkerConfig = {
    # Runs workflow tasks on the event loop, with no deadlock timer. turnkeep's take microseconds and never block, so a
    # thread costs more than the task, and one that waits for the GIL in a busy process is mistaken for a deadlock.
    "debug_mode": True,
    "max_cached_workflows": 1000,
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),  # how long a dead worker stalls its idle chats
    "max_heartbeat_throttle_interval": timedelta(seconds=HEARTBEAT_SECONDS),
    "graceful_shutdown_timeout": timedelta(seconds=20),
}


def temporal_options(max_turns: int, given: WorkerConfig) -> WorkerConfig:
    if type(max_turns) is not int or max_turns < 1:
        raise Misconfigured("max_turns must be a whole number of at least 1.")
    options = _DEFAULTS | given
    if not options.get("tuner"):
        options.setdefault("max_concurrent_activities", max_turns + WAITING_IN_PLACE + _SPARE_SLOTS)
    if (deployment := options.get("deployment_config")) is None:
        options.setdefault("build_id", "turnkeep")  # by default, Temporal spends seconds hashing every loaded module
    elif deployment.use_worker_versioning:  # a chat never ends, so a pinned one would keep its version alive for ever
        options["deployment_config"] = replace(deployment, default_versioning_behavior=VersioningBehavior.AUTO_UPGRADE)
    return options
