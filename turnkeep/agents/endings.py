"""Tells a whole Chat Completions stream from one that was closed cleanly in mid-answer.

Some servers end only with `[DONE]`, which OpenAI's client swallows, so neither agent SDK can tell. The client has no
public hook for its events: `_iter_events` is wrapped, and acts as before outside `requiring_an_ending`.
"""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

CUT_OFF = "The model's stream ended before its response did."

_is_required = ContextVar("an_ending_is_required", default=False)


@contextmanager
def requiring_an_ending() -> Iterator[None]:
    """A stream that is opened in here fails as a broken connection does, unless the server says that it is over."""
    if "openai" in sys.modules:  # else no model uses it, and it is slow to import
        _wrap_streams()
    token = _is_required.set(True)
    try:
        yield
    finally:
        _is_required.reset(token)


@cache
def _wrap_streams() -> None:
    from openai import AsyncStream

    unchecked = AsyncStream._iter_events

    def events(stream: AsyncStream[Any]) -> AsyncIterator[Any]:
        if _is_required.get() and stream.response.url.path.endswith("/chat/completions"):
            return _checked(unchecked(stream), stream.response.request)
        return unchecked(stream)

    AsyncStream._iter_events = events  # type: ignore[method-assign, assignment]


async def _checked(events: Any, request: Any) -> AsyncIterator[Any]:
    from openai import APIConnectionError

    has_reason = has_closing_usage = False
    async with aclosing(events):
        async for event in events:
            yield event  # at [DONE] the client asks for no more
            match event.json():
                case {"choices": [{"finish_reason": str(reason)}, *_]} if reason:
                    has_reason = True
                case {"choices": [_, *_]}:
                    has_closing_usage = False
                case {"usage": dict()}:
                    has_closing_usage = True
    if not (has_reason or has_closing_usage):
        raise APIConnectionError(message=CUT_OFF, request=request)
