"""A turn's events as server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator

import msgspec
from fastapi import Request
from fastapi.responses import StreamingResponse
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


def event_stream(request: Request, events: AsyncGenerator[Event]) -> StreamingResponse:
    unbuffered = {"X-Accel-Buffering": "no"}
    return StreamingResponse(_frames(request, events), media_type="text/event-stream", headers=unbuffered)


async def _frames(request: Request, events: AsyncGenerator[Event]) -> AsyncIterator[bytes]:
    queue: asyncio.Queue[Event | Exception] = asyncio.Queue(64)
    reader = asyncio.create_task(_read_into(queue, events))
    checked = written = time.monotonic()
    try:
        while not is_stopping(request.scope):  # the reader resumes on another server
            event = await _next(queue)
            if (now := time.monotonic()) - checked >= RECHECK_SECONDS:
                await caller(request)
                checked = now
            if event or now - written >= KEEP_ALIVE_SECONDS:
                yield b"id: %d\ndata: %s\n\n" % (event.offset, msgspec.json.encode(event)) if event else b":\n\n"
                written = now
            if event and event.type == "end":
                return
    except (TurnkeepError, HTTPException) as error:
        yield b"event: problem\ndata: %s\n\n" % bytes((await as_problem(request, error)).body)
    finally:
        reader.cancel()


async def _read_into(queue: asyncio.Queue[Event | Exception], events: AsyncGenerator[Event]) -> None:
    """In a task of its own, so that a quiet stream can be interrupted for the checks without being ended."""
    try:
        async for event in events:
            await queue.put(event)
    except Exception as error:
        await queue.put(error)
    finally:
        await events.aclose()


async def _next(queue: asyncio.Queue[Event | Exception]) -> Event | None:
    try:
        async with asyncio.timeout(RECHECK_SECONDS):
            item = await queue.get()
    except TimeoutError:
        return None
    if isinstance(item, Exception):
        raise item
    return item
