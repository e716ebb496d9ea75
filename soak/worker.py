"""A worker with default settings. `talk` asks the provider; `hog` holds the GIL, and notes each time that it does."""

import asyncio
import ctypes
import os
import time

os.environ["PYDANTIC_AI_NO_BANNER"] = "1"

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from turnkeep.worker import App

STALL_SECONDS = 20


def _note_a_run():
    with open(os.environ["SOAK_RUNS"], "a") as runs:
        runs.write(".")


async def hog(text):
    _note_a_run()
    await asyncio.to_thread(ctypes.PyDLL(None).sleep, STALL_SECONDS)  # as a slow regular expression does, but idly
    return "Done"


async def block(text):
    _note_a_run()
    time.sleep(STALL_SECONDS)
    return "Done"


if __name__ == "__main__":
    model = OpenAIChatModel("soak", provider=OpenAIProvider(base_url=os.environ["SOAK_PROVIDER"], api_key="none"))
    App([Agent(model, name="talk"), hog, block]).run()
