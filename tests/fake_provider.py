"""An OpenAI-compatible server on loopback, for the SDKs' real model classes and for remote agents.

    async with FakeProvider(Reply(calls=[("lookup", {"order": 42})]), "It has shipped.") as provider:
        agent = Agent(provider.pydantic_model())

It speaks chat completions and responses. It gives its replies in order and repeats the last, or asks a function of
the request for each. On leaving, it fails the test if any request broke a rule that all must keep.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import h11

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10


@dataclass
class Reply:
    text: str | Sequence[str] = ()
    """The text, or its chunks."""
    calls: Sequence[tuple[str, dict]] = ()
    """Tools to call. Like some real providers, it numbers their IDs afresh in each reply."""
    reasoning: str = ""
    status: int = 200
    ending: str = "finish"
    """Or, after the text: `hang` until the client leaves, `drop` the connection, or end the body `early`."""
    last_words: Sequence[str] = ()
    """Data to send in place of a proper ending."""

    @property
    def chunks(self):
        return [self.text] if isinstance(self.text, str) else list(self.text)


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @cached_property
    def messages(self):
        """(role, text) in either API. A tool call has the role `call`, and its result `tool`."""
        found = [("system", self.body["instructions"])] if self.body.get("instructions") else []
        for item in self.body.get("messages") or self.body["input"]:
            if item.get("type") == "function_call_output":
                found.append(("tool", _text(item["output"])))
            elif item.get("type") == "function_call":
                found.append(("call", item["name"]))
            elif "role" in item:
                if item.get("content") or not item.get("tool_calls"):
                    found.append((item["role"].replace("developer", "system"), _text(item.get("content"))))
                found += [("call", call["function"]["name"]) for call in item.get("tool_calls") or ()]
        return found

    def said(self, role):
        return [text for speaker, text in self.messages if speaker == role]

    def faults(self):
        if not self.path.endswith(("/chat/completions", "/responses")):
            return [f"a request to {self.path}"]
        system = self.said("system")
        rules = {
            "store is not off": self.body.get("store") is False,
            "a system prompt is repeated": len(system) == len(set(system)),
            "a message is empty": all(text.strip() for role, text in self.messages if role != "tool"),
        }
        return [fault for fault, kept in rules.items() if not kept]


def _chat_events(reply, body):
    def chunk(delta=None, finish=None, **more):
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return {
            "id": "c",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": body["model"],
            "choices": choices,
        } | more

    start = [chunk({"role": "assistant", "reasoning_content": reply.reasoning})] if reply.reasoning else []
    start += [chunk({"content": piece}) for piece in reply.chunks]
    end = []
    for index, (name, arguments) in enumerate(reply.calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        end.append(
            chunk({"tool_calls": [{"index": index, "id": f"call_{index}", "type": "function", "function": function}]})
        )
    end.append(chunk({}, "tool_calls" if reply.calls else "stop"))
    if body.get("stream_options", {}).get("include_usage"):
        total = INPUT_TOKENS + OUTPUT_TOKENS
        end.append(
            chunk(usage={"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": total})
        )
    return start, end


def _response_events(reply, body):
    response = {"id": "resp", "object": "response", "created_at": 1, "model": body["model"], "output": []}
    events, output = [], []

    def emit(kind, **fields):
        events.append(
            {"type": f"response.{kind}", "sequence_number": len(events), "output_index": len(output), **fields}
        )

    def item(whole, blank, delta="", pieces=()):
        emit("output_item.added", item=whole | blank)
        for piece in pieces:
            emit(delta, item_id=whole["id"], delta=piece, content_index=0, summary_index=0, logprobs=[])
        said = len(events)
        emit("output_item.done", item=whole)
        output.append(whole)
        return said

    emit("created", response=response | {"status": "in_progress"})
    said = len(events)
    if reply.reasoning:
        whole = {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": reply.reasoning}]}
        said = item(whole, {"summary": []}, "reasoning_summary_text.delta", [reply.reasoning])
    if reply.chunks:
        content = [{"type": "output_text", "text": "".join(reply.chunks), "annotations": []}]
        whole = {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": content}
        said = item(whole, {"content": []}, "output_text.delta", reply.chunks)
    for index, (name, arguments) in enumerate(reply.calls):
        call = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{index}", "name": name}
        item(call | {"arguments": json.dumps(arguments)}, {})
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    emit("completed", response=response | {"status": "completed", "output": output, "usage": usage})
    return events[:said], events[said:]


class FakeProvider:
    def __init__(self, *replies):
        self.replies = list(replies) or ["Hello"]
        self.requests = []
        self.hanging = asyncio.Event()
        """Set once a reply has begun to hang."""
        self.hung_up = asyncio.Event()
        """Set once the client of a hanging reply has closed its connection."""
        self._connections = {}

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, error_type, *_):
        self._server.close()
        for writer in self._connections.values():
            writer.transport.abort()
        await asyncio.gather(*self._connections)
        if error_type is None:
            assert [fault for request in self.requests for fault in request.faults()] == []

    def pydantic_model(self, api="chat", name="gpt-4o"):
        return pydantic_model(self.url, api, name)

    def agents_model(self, api="chat", name="gpt-4o"):
        return agents_model(self.url, api, name)

    async def _serve(self, reader, writer):
        self._connections[asyncio.current_task()] = writer
        with suppress(ConnectionError, h11.RemoteProtocolError):
            if request := await _read(reader):
                self.requests.append(request)
                await self._answer(request, reader, writer)
        writer.close()
        del self._connections[asyncio.current_task()]

    async def _answer(self, request, reader, writer):
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        reply = reply(request) if callable(reply) else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)

        def send(data):
            writer.write(b"%x\r\n%s\r\n" % (len(data), data))

        kind = "text/event-stream" if reply.status == 200 else "application/json"
        head = f"HTTP/1.1 {reply.status} Status\r\ncontent-type: {kind}\r\n"
        writer.write(f"{head}transfer-encoding: chunked\r\nconnection: close\r\n\r\n".encode())
        if reply.status != 200:
            send(json.dumps({"error": {"message": "".join(reply.chunks)}}).encode())
        else:
            start, end = (_response_events if request.path.endswith("/responses") else _chat_events)(
                reply, request.body
            )
            for event in start + (end if reply.ending == "finish" else []):
                send(f"data: {json.dumps(event)}\n\n".encode())
            for data in reply.last_words:
                send(f"data: {data}\n\n".encode())
        if reply.ending == "hang":
            self.hanging.set()
            with suppress(ConnectionError):
                await reader.read()
            self.hung_up.set()
        elif reply.ending != "drop":
            send(b"")
        await writer.drain()


async def _read(reader):
    connection, body = h11.Connection(h11.SERVER), bytearray()
    while True:
        event = connection.next_event()
        if event is h11.NEED_DATA:
            connection.receive_data(await reader.read(1 << 20))
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage):
            headers = {name.decode(): value.decode() for name, value in head.headers}
            return Request(head.target.decode(), headers, json.loads(body))
        else:
            return None


def _client(url):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=url, api_key="test", max_retries=0)


def pydantic_model(url, api="chat", name="gpt-4o"):
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    return kind(name, provider=OpenAIProvider(openai_client=_client(url)))


def agents_model(url, api="chat", name="gpt-4o"):
    from agents import OpenAIChatCompletionsModel, OpenAIResponsesModel

    return (OpenAIChatCompletionsModel if api == "chat" else OpenAIResponsesModel)(name, _client(url))
