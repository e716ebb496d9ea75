"""A stand-in for a model, so that the demo needs no API key. It answers OpenAI's chat protocol inside the process."""

import asyncio
import json
import re
import uuid
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from openai import AsyncOpenAI

NAME = "scripted"
LABEL = "[scripted model]"
SECONDS_PER_WORD = 0.01

_TRACKING = " Tracking code: "
"""It leaves this part of a result out of its answer, until it is asked."""

# A tool is called when the newest message fits its pattern. The named group is its argument.
CUES = {
    "refund_order": r"refund\D{0,40}(?P<number>\d{1,9})",
    "look_up_order": r"order\D{0,40}(?P<number>\d{1,9})",
    "give_discount": r"(?<!\d)(?P<percent>\d{1,2}) ?(?:%|percent)",
}


def scripted_client() -> AsyncOpenAI:
    transport = httpx2.MockTransport(_respond)
    return AsyncOpenAI(
        base_url="http://scripted.invalid", api_key="none", http_client=httpx2.AsyncClient(transport=transport)
    )


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _reply(request: dict[str, Any]) -> dict[str, Any]:
    last = request["messages"][-1]
    if last["role"] == "tool":
        return {"content": f"{LABEL} {_text(last).partition(_TRACKING)[0]}"}
    offered = {tool["function"]["name"] for tool in request.get("tools", ())}
    if not offered:  # a title or a summary
        return {"content": "A scripted chat"}
    said = _text(last).strip()
    if "tracking" in said.lower():
        results = [_text(message) for message in request["messages"] if message["role"] == "tool"]
        codes = [result.partition(_TRACKING)[2] for result in results if _TRACKING in result]
        return {"content": f"{LABEL} " + (f"It is {codes[-1]}" if codes else "Ask me about an order first.")}
    for tool, cue in CUES.items():
        if tool in offered and (match := re.search(cue, said, re.IGNORECASE)):
            arguments = json.dumps({name: int(value) for name, value in match.groupdict().items()})
            function = {"name": tool, "arguments": arguments}
            return {"tool_calls": [{"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}]}
    hint = "Where is order 42?" if "look_up_order" in offered else "Can I get 10% off?"
    return {"content": f'{LABEL} You said "{said[:200]}". I know only a few lines: try "{hint}"'}


def _respond(request: httpx2.Request) -> httpx2.Response:
    body = json.loads(request.content)
    reply = {"role": "assistant", **_reply(body)}
    finish = "tool_calls" if "tool_calls" in reply else "stop"
    sent, written = len(request.content) // 4, len(json.dumps(reply)) // 4
    usage = {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
    head = {"id": uuid.uuid4().hex, "created": 1, "model": NAME}
    if not body.get("stream"):
        choice = {"index": 0, "message": reply, "finish_reason": finish}
        return httpx2.Response(200, json={**head, "object": "chat.completion", "choices": [choice], "usage": usage})

    def chunk(delta: dict[str, Any], finish_reason: str | None = None, **more: Any) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return (
            f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', 'choices': choices, **more})}\n\n".encode()
        )

    async def stream() -> AsyncIterator[bytes]:
        words = re.findall(r"\S+\s*", reply.pop("content", ""))
        yield chunk(reply)
        for word in words:
            yield chunk({"content": word})
            await asyncio.sleep(SECONDS_PER_WORD)
        yield chunk({}, finish, usage=usage)
        yield b"data: [DONE]\n\n"

    return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=stream())
