"""Runs workflow tasks on the worker's event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


class InlineExecutor(ThreadPoolExecutor):
    """turnkeep's workflows take microseconds and never block, so handing each step to a thread costs more than it.

    It also keeps a busy process from mistaking a thread that waits for the GIL for a deadlocked workflow.
    """

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> "Future[Result]":
        loop, future = asyncio.get_running_loop(), Future[Result]()

        def activate() -> None:
            if not future.set_running_or_notify_cancel():
                return
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)
            finally:
                asyncio._set_running_loop(loop)  # a workflow puts its own loop in that place

        # Outside the calling task, since a workflow steps tasks of its own.
        loop.call_soon(activate)
        return future
