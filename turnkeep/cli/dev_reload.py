"""`turnkeep dev --reload`: the worker as a child process, which is replaced when a Python file changes."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from turnkeep.cli.output import Output
from turnkeep.core.refusals import Misconfigured, TurnkeepError
from turnkeep.local.processes import child_process

if TYPE_CHECKING:
    from turnkeep.client.chats import Chats

_START_SECONDS = 30


@asynccontextmanager
async def reloading_worker(app: str) -> AsyncIterator["Chats"]:
    from turnkeep.client.chats import Chats
    from turnkeep.demo.tenant import demo_tenant

    if not find_spec("watchfiles"):
        raise Misconfigured("--reload needs the extra `dev-server`: pip install 'turnkeep[dev-server]'")
    task = asyncio.create_task(_keep_fresh(app))
    try:
        async with Chats.connect() as chats:
            operator = (await demo_tenant(chats)).as_operator()
            with suppress(TimeoutError):  # the worker says why it does not start
                async with asyncio.timeout(_START_SECONDS):
                    while not await operator.agents():
                        await asyncio.sleep(0.1)
            yield chats
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def _keep_fresh(app: str) -> None:
    from watchfiles import PythonFilter, awatch

    # Without -B, an edit within a second that keeps a file's length would meet its old bytecode.
    command = [sys.executable, "-B", "-c", f"import sys, {__name__} as reload; reload.work(sys.argv[1])", app]
    with ExitStack() as worker:
        worker.enter_context(child_process(command))
        async for changes in awatch(Path.cwd(), watch_filter=PythonFilter(), ignore_permission_denied=True):
            Output().note(
                f"{', '.join(sorted({Path(path).name for _, path in changes}))} changed. Restarting the worker."
            )
            await asyncio.to_thread(worker.close)
            worker.enter_context(child_process(command))


def work(app: str) -> None:
    import uvloop

    from turnkeep.cli.dev import print_tracebacks
    from turnkeep.cli.worker import load_app
    from turnkeep.ops.logs import start_logging

    start_logging(as_json=False)
    try:
        loaded = load_app(app)
        print_tracebacks(loaded)
        uvloop.run(loaded.serve())
    except TurnkeepError as error:
        Output().note(f"{error}\nThe worker starts again when a file changes.", "red")
