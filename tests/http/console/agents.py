"""An agent that speaks, calls a tool for a picture, and speaks again. The message names the gate of the tool."""

import base64
import json

from pydantic_ai import Agent, BinaryContent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from tests.scripted import prompts_in

PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACCAAAAAC4HznGAAAADklEQVR4nGNoaGhgAGIADAgDAcWhuYYAAAAASUVORK5CYII="
)
"""A PNG that is three pixels wide."""


def illustrator(script):
    async def stream(messages, info):
        if any(message.kind == "response" for message in messages):
            yield "Here it is."
        else:
            yield "I will draw it."
            yield {0: DeltaToolCall("draw", json.dumps({"gate": prompts_in(messages)[-1]}))}

    async def draw(gate: str) -> BinaryContent:
        await script.passed(gate)
        return BinaryContent(PICTURE, media_type="image/png")

    return Agent(FunctionModel(stream_function=stream), name="visual", tools=[draw])
