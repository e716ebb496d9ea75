"""The threads in which sync tools run."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from turnkeep.agents.run import current_scope

Result = TypeVar("Result")

_THREADS = 256
"""A tool mostly waits for some service. Python's default, a few more than there are cores, would queue turns."""


class ToolThreads(ThreadPoolExecutor):
    """Tells a turn when one of its tools is in a thread, where it may change the dependencies at any moment."""

    def __init__(self) -> None:
        super().__init__(_THREADS, "turnkeep-tool")

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        if not (scope := current_scope.get(None)) or not scope.is_tool:
            return super().submit(fn, *args, **kwargs)
        scope.run.deps.note_thread(scope.key)
        future = super().submit(fn, *args, **kwargs)
        future.add_done_callback(lambda _: scope.run.deps.threads.subtract([scope.key]))
        return future
