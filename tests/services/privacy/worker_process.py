"""A worker of its own process, whose agent answers with that process's ID."""

import asyncio
import os

from turnkeep.worker import App


async def process_id(text):
    yield "From "
    await asyncio.sleep(0.02)
    yield str(os.getpid())


if __name__ == "__main__":
    app = App()
    app.add(process_id, name="support")
    app.run()
