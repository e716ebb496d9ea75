"""A model behind Chat Completions. The message `stream TOKENS SECONDS` gets so many tokens, spread over that time."""

import asyncio
import json
import re
from contextlib import suppress


def _chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    body = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "soak", "choices": [choice]}
    return f"data: {json.dumps(body)}\n\n".encode()


_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"
_TOKEN, _END = _chunk({"role": "assistant", "content": "word "}), _chunk({}, "stop") + b"data: [DONE]\n\n"


class Provider:
    def __init__(self):
        self.requests = self.open = self.most_open = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2000)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _serve(self, reader, writer):
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        with suppress(ConnectionError, RuntimeError, asyncio.IncompleteReadError, asyncio.CancelledError):  # it hung up
            length = re.search(rb"content-length: (\d+)", (await reader.readuntil(b"\r\n\r\n")).lower())
            tokens, seconds = map(int, re.findall(rb"stream (\d+) (\d+)", await reader.readexactly(int(length[1])))[-1])
            self.requests += 1
            writer.write(_HEAD)
            for _ in range(tokens):
                writer.write(_TOKEN)
                await writer.drain()
                await asyncio.sleep(seconds / tokens)
            writer.write(_END)
        self.open -= 1
        writer.close()
