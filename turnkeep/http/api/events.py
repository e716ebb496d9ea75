"""A turn's events, or other news, as server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator

import msgspec
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Struct
from starlette.exceptions import HTTPException

from turnkeep.core.refusals import TurnkeepError
from turnkeep.core.stream import Event
from turnkeep.http.api.document import Problem, schema_of
from turnkeep.http.auth import caller
from turnkeep.http.problems import as_problem
from turnkeep.http.server import is_stopping

RECHECK_SECONDS = 1.0
"""The client checks access to the chat at every read. This is how often the caller's token is checked again."""
KEEP_ALIVE_SECONDS = 15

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
    unbuffered = {"X-Accel-Buffering": "no"}
    return StreamingResponse(_frames(request, events, recheck), media_type="text/event-stream", headers=unbuffered)


async def _frames(request: Request, events: AsyncGenerator[Struct], recheck: float) -> AsyncIterator[bytes]:
    queue: asyncio.Queue[Struct | Exception] = asyncio.Queue(64)
    reader = asyncio.create_task(_read_into(queue, events))
    checked = written = time.monotonic()
    try:
        while not is_stopping(request.scope):  # the reader resumes on another server
            event = await _next(queue)
            if (now := time.monotonic()) - checked >= recheck:
                await caller(request)
                checked = now
            if event or now - written >= KEEP_ALIVE_SECONDS:
                yield _frame(event) if event else b":\n\n"
                written = now
            if isinstance(event, Event) and event.type == "end":
                return
    except (TurnkeepError, HTTPException) as error:
        yield b"event: problem\ndata: %s\n\n" % bytes((await as_problem(request, error)).body)
    finally:
        reader.cancel()


def _frame(event: Struct) -> bytes:
    resume_at = b"id: %d\n" % event.offset if isinstance(event, Event) else b""
    return b"%sdata: %s\n\n" % (resume_at, msgspec.json.encode(event))


async def _read_into(queue: asyncio.Queue[Struct | Exception], events: AsyncGenerator[Struct]) -> None:
    """In a task of its own, so that a quiet stream can be interrupted for the checks without being ended."""
    try:
        async for event in events:
            await queue.put(event)
    except Exception as error:
        await queue.put(error)
    finally:
        await events.aclose()


async def _next(queue: asyncio.Queue[Struct | Exception]) -> Struct | None:
    try:
        async with asyncio.timeout(RECHECK_SECONDS):
            item = await queue.get()
    except TimeoutError:
        return None
    if isinstance(item, Exception):
        raise item
    return item
