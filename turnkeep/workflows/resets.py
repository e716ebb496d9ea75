"""Tells a run that it was reset, so that what it knows may be out of date."""

import asyncio
from collections.abc import Callable

from temporalio import workflow


def on_reset(react: Callable[[], object]) -> None:
    """A reset gives a run a new random seed, at the same point in every replay."""
    loop = asyncio.get_running_loop()
    # Through the loop: the SDK looks at a workflow's conditions only after something has run there.
    workflow.register_random_seed_callback(lambda _: loop.call_soon(react))  # type: ignore[arg-type]


def was_reset_to_its_start() -> bool:
    """Such a run can get its seed before it exists, and `on_reset` then hears nothing. Ask first thing in `run`."""
    info = workflow.info()
    # After a reset to a later task, the first is replayed, and lacks the patch.
    return info.run_id != info.original_execution_run_id and workflow.patched("reset-to-start")
