"""The worker under test: one agent of each SDK, on one fake model.

A message is `<TURN ID> VERB MARKER`. The answer names the turn before it and the tool's receipt, and its other words
differ on each attempt, so that a resumed turn has to rewind its readers.
"""

import asyncio
import json
import re
import secrets
from collections.abc import AsyncIterator
from typing import Any

import agents
import pydantic_ai
from openai.types import responses
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from temporalio import activity

from chaos.witness import MARKER, note
from turnkeep.worker import App

_ARGUMENTS = json.dumps({"order": MARKER})
_TOOL_FOR = {"tool": "charge", "approval": "refund"}


async def charge(order: str) -> str:
    """Take payment."""
    note("tool", receipt := f"receipt-{secrets.token_hex(6)}")
    await asyncio.sleep(0.1)
    return f"{receipt} {order}"


async def refund(order: str) -> str:
    """Pay money back."""
    return await charge(order)


class Reply:
    """What the model does with a request, given as text."""

    def __init__(self, request: str) -> None:
        *earlier, (_, self._verb) = re.findall(r"<([\w-]+)> (\w+)", request)
        self._after = earlier[-1][0] if earlier else "nothing"
        self._receipt = "".join(re.findall(r"receipt-\w+", request.rpartition("> " + self._verb)[2])[-1:])
        self.tool = None if self._receipt else _TOOL_FOR.get(self._verb)
        note("seen" if self._receipt else "request", self._receipt)

    async def pieces(self) -> AsyncIterator[str]:
        yield f"after:{self._after} {self._receipt} {MARKER}"
        lingers = self._verb == "linger" and activity.info().attempt == 1
        for _ in range(1000 if lingers else 0 if self._verb == "quick" else 3):
            await asyncio.sleep(0.3)
            yield f" {secrets.token_hex(2)}"
        if self._verb == "fail":
            raise ValueError(MARKER)


async def _stream(messages: list[Any], _info: object) -> AsyncIterator[Any]:
    reply = Reply(" ".join(str(getattr(part, "content", "")) for message in messages for part in message.parts))
    if reply.tool:
        yield {0: DeltaToolCall(reply.tool, _ARGUMENTS)}
    else:
        async for piece in reply.pieces():
            yield piece


class _Model(agents.Model):
    async def get_response(self, *args: Any, **request: Any) -> Any:
        raise AssertionError("An answer was asked for without streaming")

    async def stream_response(self, *args: Any, **request: Any) -> AsyncIterator[Any]:
        reply, text = Reply(str(request["input"])), ""
        if reply.tool:
            item = {"type": "function_call", "name": reply.tool, "arguments": _ARGUMENTS, "call_id": "call"}
        else:
            async for piece in reply.pieces():
                text += piece
                yield responses.ResponseTextDeltaEvent.construct(type="response.output_text.delta", delta=piece)
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item = {"type": "message", "id": "reply", "role": "assistant", "status": "completed", "content": content}
        yield responses.ResponseCompletedEvent.construct(type="response.completed", response={"output": [item]})


if __name__ == "__main__":
    tools = [charge, pydantic_ai.Tool(refund, requires_approval=True)]
    first = pydantic_ai.Agent(FunctionModel(stream_function=_stream), name="pydantic", tools=tools)
    tools = [agents.function_tool(charge), agents.function_tool(refund, needs_approval=True)]
    App([first, agents.Agent("openai", model=_Model(), tools=tools)]).run()
