"""A Chat Completions server whose answers come as a real model's do. Each token says when it was sent."""

import asyncio
import json
import sys
import time
from contextlib import closing, suppress

import uvloop

from turnkeep.local.processes import LOOPBACK

TOKENS, TOKEN_CHARACTERS, TOKEN_SECONDS = 300, 6, 0.02
_CLOCK_MS = 16 ** (TOKEN_CHARACTERS - 1)


def _now():
    return int(time.monotonic() * 1000) % _CLOCK_MS


def lags_ms(piece):
    return [(_now() - int(token, 16)) % _CLOCK_MS for token in piece.split()]


def _frame(delta, finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice], **more}
    return b"data: %s\n\n" % json.dumps(chunk).encode()


async def _answer(request, response):
    with closing(response), suppress(OSError, asyncio.IncompleteReadError):
        headers = (await request.readuntil(b"\r\n\r\n")).lower()
        await request.readexactly(int(headers.partition(b"content-length:")[2].split()[0]))
        response.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
        for _ in range(TOKENS):
            response.write(_frame({"role": "assistant", "content": f"{_now():05x} "}))
            await asyncio.sleep(TOKEN_SECONDS)
        usage = {"prompt_tokens": 250, "completion_tokens": TOKENS, "total_tokens": 250 + TOKENS}
        response.write(_frame({}, "stop", usage=usage) + b"data: [DONE]\n\n")
        await response.drain()


async def main():
    """Prints its URL, and serves until its input is closed."""
    async with await asyncio.start_server(_answer, LOOPBACK, backlog=4096) as server:
        print(f"http://{LOOPBACK}:{server.sockets[0].getsockname()[1]}/v1", flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    uvloop.run(main())
