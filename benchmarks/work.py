"""The work that every contestant does: one fake model, 1,000-byte messages and answers, a window of 20 turns.

`plain` is answered at once. `tool` makes one tool call, then streams 40 pieces 10 ms apart. `real` has the
SDK's own OpenAI model class, on the server of `tokens.py` that BENCH_TOKENS_URL names.
"""

import asyncio
import os
import random

os.environ.update(PYDANTIC_AI_NO_BANNER="1", DO_NOT_TRACK="1", OPENAI_AGENTS_DISABLE_TRACING="1")

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

TEXT_BYTES, WINDOW_TURNS = 1000, 20
PIECES, PIECE_SECONDS = 40, 0.01
MODEL_SECONDS = {"plain": 0.0, "tool": PIECES * PIECE_SECONDS}

_VOCABULARY = ("parcel", "late", "to", "a", "refund", "Monday", "is", "address", "thanks", "my", "track", "when")


def prose(size=TEXT_BYTES):
    return " ".join(random.choices(_VOCABULARY, k=size // 2))[: size - 1] + "."


def message(work):
    return work + " " + prose(TEXT_BYTES - len(work) - 1)


async def lookup(order: int) -> str:
    """Find an order."""
    return prose(200)


def _next_move(messages):
    latest = messages[-1].parts[-1]
    if isinstance(latest, ToolReturnPart):
        return "stream"
    return "call" if latest.content.startswith("tool") else "answer"


async def _streamed(messages, info):
    match _next_move(messages):
        case "answer":
            yield prose()
        case "call":
            yield {0: DeltaToolCall("lookup", '{"order": 42}')}
        case "stream":
            for _ in range(PIECES):
                yield prose(TEXT_BYTES // PIECES)
                await asyncio.sleep(PIECE_SECONDS)


async def _at_once(messages, info):
    move = _next_move(messages)
    if move == "stream":
        await asyncio.sleep(MODEL_SECONDS["tool"])
    return ModelResponse([ToolCallPart("lookup", {"order": 42}) if move == "call" else TextPart(prose())])


def _openai_client():
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=os.environ["BENCH_TOKENS_URL"], api_key="none")


def model():
    if "BENCH_TOKENS_URL" not in os.environ:
        return FunctionModel(_at_once, stream_function=_streamed)
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel("m", provider=OpenAIProvider(openai_client=_openai_client()))


def openai_agent():
    """For `real` work only."""
    from agents import Agent, OpenAIChatCompletionsModel, function_tool

    return Agent("bench", model=OpenAIChatCompletionsModel("m", _openai_client()), tools=[function_tool(lookup)])


def window(turns):
    """A peer's history is what turnkeep gives an agent: each of the newest turns whole, with its tool calls."""
    return [message for turn in turns[-WINDOW_TURNS:] for message in turn]
