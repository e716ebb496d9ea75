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
from turnkeep.http.auth import backend_of, caller
from turnkeep.http.problems import as_problem
from turnkeep.http.server import Stopping
from turnkeep.store.wakeups import Watch

RECHECK_SECONDS = 1.0
"""The client checks access to the chat at every read. No text is sent on an older check of the sign-in than this."""
KEEP_ALIVE_SECONDS = 15

_Queue = asyncio.Queue[bytes | Exception | None]
"""Frames, and then an error or None."""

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


def event_stream(request: Request, events: AsyncGenerator[Struct]) -> Response:
    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(events):
            async for event in events:
                resume_at = b"id: %d\n" % event.offset if isinstance(event, Event) else b""
                yield b"%sdata: %s\n\n" % (resume_at, msgspec.json.encode(event))

    return streamed(request, frames(), lambda problem: b"event: problem\ndata: %s\n\n" % problem)


def streamed(
    request: Request,
    frames: AsyncGenerator[bytes],
    problem_frame: Callable[[bytes], bytes],
    headers: Mapping[str, str] | None = None,
    *,
    breaks_off: bool = False,
) -> StreamingResponse:
    """`breaks_off` is for readers who take any end for the answer's: they are told when the server stops."""
    body = _checked(request, frames, problem_frame, breaks_off)
    return StreamingResponse(body, 200, {"X-Accel-Buffering": "no", **(headers or {})}, "text/event-stream")


async def _checked(
    request: Request, frames: AsyncGenerator[bytes], problem_frame: Callable[[bytes], bytes], breaks_off: bool
) -> AsyncIterator[bytes]:
    """A quiet stream wakes only to show that it is alive, and when its sign-in may have ended."""
    stopping, queue = Stopping.of(request.scope), _Queue(64)
    checked = written = time.monotonic()
    with backend_of(request).store.wakeups.watch(*request.state.sign_in.topics) as watch, stopping.calling(watch.wake):
        reader = asyncio.create_task(_read_into(queue, frames, watch))
        try:
            while not stopping.has_begun:  # the reader resumes on another server
                ask_at = request.state.sign_in.until
                woken = await watch.woken(min(ask_at, written + KEEP_ALIVE_SECONDS) - time.monotonic())
                items, now = [queue.get_nowait() for _ in range(queue.qsize())], time.monotonic()
                text = b"".join(item for item in items if isinstance(item, bytes))
                if woken or now >= ask_at or (text and now - checked >= RECHECK_SECONDS):
                    await caller(request)
                    checked = now
                if text or now - written >= KEEP_ALIVE_SECONDS:
                    yield text or b":\n\n"
                    written = now
                if items and isinstance(items[-1], Exception):
                    raise items[-1]
                if items and items[-1] is None:
                    return
            if breaks_off:
                raise Unavailable("The server is stopping, and the turn goes on. Resume its stream.")
        except (TurnkeepError, HTTPException) as error:
            yield problem_frame(bytes((await as_problem(request, error)).body))
        finally:
            reader.cancel()


async def _read_into(queue: _Queue, frames: AsyncGenerator[bytes], watch: Watch) -> None:
    """In a task of its own, so that a quiet stream can be interrupted for the checks without being ended."""

    async def put(item: bytes | Exception | None) -> None:
        await queue.put(item)
        watch.wake()

    try:
        async for frame in frames:
            await put(frame)
        await put(None)
    except Exception as error:
        await put(error)
    finally:
        await frames.aclose()
