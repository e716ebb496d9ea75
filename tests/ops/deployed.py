"""A worker as it is deployed, without the `http` extra, whose agent is careless with what it is told."""

import asyncio
import logging
import sys
import warnings
from pathlib import Path

sys.modules.update(fastapi=None, uvicorn=None)

from turnkeep.worker import App  # noqa: E402


async def careless(message):
    verb, _, rest = message.partition(" ")
    if verb == "await":
        yield "Begun"
        while not Path(rest).exists():
            await asyncio.sleep(0.02)
        yield " and finished"
        return
    logging.getLogger("library").warning("Handling %s", rest)
    warnings.warn(rest, stacklevel=1)
    asyncio.get_running_loop().create_future().set_exception(KeyError(rest))
    try:
        raise ValueError(rest)
    except ValueError:
        logging.getLogger("temporalio.activity").exception(f"Could not handle {rest}")
        raise


App([careless]).run()
