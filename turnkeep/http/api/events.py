"""A turn's events, or other news, as server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing

import msgspec
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Struct
from starlette.exceptions import HTTPException

from turnkeep.core.refusals import TurnkeepError, Unavailable
from turnkeep.core.stream import Event
from turnkeep.http.api.document import Problem, schema_of
from turnkeep.http.auth import caller
from turnkeep.http.problems import as_problem
from turnkeep.http.server import is_stopping

RECHECK_SECONDS = 1.0
"""The client checks access to the chat at every read. This is how often the caller's token is checked again."""
KEEP_ALIVE_SECONDS = 15

_Queue = asyncio.Queue[bytes | Exception | None]

_DATA = {"anyOf": [schema_of(Event), schema_of(Problem)]}
_FIELDS = {
    "id": {"type": "string", "description": "The event's offset."},
    "event": {"enum": ["message", "problem"]},
    "data": {"type": "string", "contentMediaType": "application/json", "contentSchema": _DATA},
}
EVENTS = {
    "description": "Server-sent events, up to `end`. The schema is that of one event.",
    "content": {"text/event-stream": {"schema": {"type": "object", "properties": _FIELDS}}},
}


def event_stream(request: Request, events: AsyncGenerator[Struct], recheck: float = RECHECK_SECONDS) -> Response:
    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(events):
            async for event in events:
                resume_at = b"id: %d\n" % event.offset if isinstance(event, Event) else b""
                yield b"%sdata: %s\n\n" % (resume_at, msgspec.json.encode(event))

    return streamed(request, frames(), lambda problem: b"event: problem\ndata: %s\n\n" % problem, recheck=recheck)


def streamed(
    request: Request,
    frames: AsyncGenerator[bytes],
    problem_frame: Callable[[bytes], bytes],
    headers: Mapping[str, str] | None = None,
    *,
    breaks_off: bool = False,
    recheck: float = RECHECK_SECONDS,
) -> StreamingResponse:
    """`breaks_off` is for readers who take any end for the answer's: they are told when the server stops."""
    body = _checked(request, frames, problem_frame, breaks_off, recheck)
    return StreamingResponse(body, 200, {"X-Accel-Buffering": "no", **(headers or {})}, "text/event-stream")


async def _checked(
    request: Request,
    frames: AsyncGenerator[bytes],
    problem_frame: Callable[[bytes], bytes],
    breaks_off: bool,
    recheck: float,
) -> AsyncIterator[bytes]:
    queue: _Queue = asyncio.Queue(64)
    reader = asyncio.create_task(_read_into(queue, frames))
    checked = written = time.monotonic()
    try:
        while not is_stopping(request.scope):  # the reader resumes on another server
            if (frame := await _next(queue)) is None:
                return
            if (now := time.monotonic()) - checked >= recheck:
                await caller(request)
                checked = now
            if frame or now - written >= KEEP_ALIVE_SECONDS:
                yield frame or b":\n\n"
                written = now
        if breaks_off:
            raise Unavailable("The server is stopping, and the turn goes on. Resume its stream.")
    except (TurnkeepError, HTTPException) as error:
        yield problem_frame(bytes((await as_problem(request, error)).body))
    finally:
        reader.cancel()


async def _read_into(queue: _Queue, frames: AsyncGenerator[bytes]) -> None:
    """In a task of its own, so that a quiet stream can be interrupted for the checks without being ended."""
    try:
        async for frame in frames:
            await queue.put(frame)
        await queue.put(None)
    except Exception as error:
        await queue.put(error)
    finally:
        await frames.aclose()


async def _next(queue: _Queue) -> bytes | None:
    """Empty while the stream is quiet, and None at its end."""
    try:
        async with asyncio.timeout(RECHECK_SECONDS):
            item = await queue.get()
    except TimeoutError:
        return b""
    if isinstance(item, Exception):
        raise item
    return item
