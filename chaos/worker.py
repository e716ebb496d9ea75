"""The worker under test: one agent of each SDK, on one fake model.

A message is `<TURN ID> VERB MARKER`. The answer names the turn before it and the tool's receipt, and its other words
differ on each attempt, so that a resumed turn has to rewind its readers. So do a tool call's arguments, so that
an approval covers no call but its own. After a deploy, the agents have other instructions and tools, and a third joins.
"""

import asyncio
import json
import os
import re
import secrets
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import agents
import pydantic_ai
from openai.types import responses
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from temporalio import activity

from chaos.witness import FILE_SETTING, MARKER, RELEASE_SETTING, note, outage_flag
from turnkeep.worker import App

_MAX_TURNS = 40
"""Low, so that an overload is within two cores' reach."""
_TOOL_FOR = {"tool": "charge", "approval": "refund"}


async def charge(order: str) -> str:
    """Take payment."""
    note("tool", receipt := f"receipt-{secrets.token_hex(6)}")
    await asyncio.sleep(0.1)
    return f"{receipt} {order}"


async def refund(order: str) -> str:
    """Pay money back."""
    note("refund", order)
    return await charge(order)


async def track(order: str) -> str:
    """Say where an order is."""
    return order


class Reply:
    """What the model does with a request, given as text."""

    def __init__(self, request: str) -> None:
        if outage_flag(Path(os.environ[FILE_SETTING])).exists():
            note("outage")
            raise pydantic_ai.ModelHTTPError(503, "fake")
        *earlier, (_, self._verb) = re.findall(r"<([\w-]+)> (\w+)", request)
        self._after = earlier[-1][0] if earlier else "nothing"
        since = request.rpartition("> " + self._verb)[2]
        self._receipt = "".join(re.findall(r"receipt-\w+", since)[-1:])
        self.tool = None if self._receipt or "was denied" in since else _TOOL_FOR.get(self._verb)
        self.arguments = json.dumps({"order": f"{MARKER} {secrets.token_hex(4)}"})
        note("seen" if self._receipt else "request", self._receipt)

    async def pieces(self) -> AsyncIterator[str]:
        yield f"after:{self._after} {self._receipt} {MARKER}"
        lingers = self._verb == "linger" and activity.info().attempt == 1
        for _ in range(1000 if lingers else {"quick": 0, "crowd": 15}.get(self._verb, 3)):
            await asyncio.sleep(0.3)
            yield f" {secrets.token_hex(2)}"
        if self._verb == "fail":
            raise ValueError(MARKER)


async def _stream(messages: list[Any], _info: object) -> AsyncIterator[Any]:
    reply = Reply(" ".join(str(getattr(part, "content", "")) for message in messages for part in message.parts))
    if reply.tool:
        yield {0: DeltaToolCall(reply.tool, reply.arguments)}
    else:
        async for piece in reply.pieces():
            yield piece


class _Model(agents.Model):
    async def get_response(self, *args: Any, **request: Any) -> Any:
        raise AssertionError("An answer was asked for without streaming")

    async def stream_response(self, *args: Any, **request: Any) -> AsyncIterator[Any]:
        reply, text = Reply(str(request["input"])), ""
        if reply.tool:
            item = {"type": "function_call", "name": reply.tool, "arguments": reply.arguments, "call_id": "call"}
        else:
            async for piece in reply.pieces():
                text += piece
                yield responses.ResponseTextDeltaEvent.construct(type="response.output_text.delta", delta=piece)
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item = {"type": "message", "id": "reply", "role": "assistant", "status": "completed", "content": content}
        yield responses.ResponseCompletedEvent.construct(type="response.completed", response={"output": [item]})


def _app(release: int) -> App:
    added, instructions = [track] * release, f"This is release {release}."
    model, tools = (
        FunctionModel(stream_function=_stream),
        [*added, charge, pydantic_ai.Tool(refund, requires_approval=True)],
    )
    names = ["pydantic", "newcomer"] if release else ["pydantic"]
    offered: list[Any] = [pydantic_ai.Agent(model, name=name, instructions=instructions, tools=tools) for name in names]
    tools = [*map(agents.function_tool, [*added, charge]), agents.function_tool(refund, needs_approval=True)]
    offered.append(agents.Agent("openai", instructions=instructions, model=_Model(), tools=tools))
    return App(offered, max_turns=_MAX_TURNS)


if __name__ == "__main__":
    _app(int(os.environ.get(RELEASE_SETTING, 0))).run()
