"""A worker whose agent takes files, and streams as many pieces as a message that begins with `long` asks for."""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.models.function import FunctionModel

from benchmarks import work
from benchmarks.features import inputs
from turnkeep.worker import App


async def _streamed(messages, info):
    said = messages[-1].parts[-1].content
    if isinstance(said, str) and said.startswith("long "):
        for number in range(int(said.split()[1])):
            yield inputs.prose(3)
            await asyncio.sleep(0.001 if number % 10 == 0 else 0)
    else:
        yield inputs.prose()


if __name__ == "__main__":
    App([Agent(FunctionModel(stream_function=_streamed), name="bench", tools=[work.lookup])]).run()
