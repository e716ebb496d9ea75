"""An agent behind an OpenAI-compatible chat endpoint."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import msgspec
import tenacity

from turnkeep.agents.answer import TurnFailed
from turnkeep.agents.inputs import as_text, with_transcript
from turnkeep.agents.prices import UNMEASURED, priced
from turnkeep.agents.run import Run
from turnkeep.core.catalog import AgentKind
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.text import head
from turnkeep.core.usage import Usage

_LONGEST_PAUSE_S = 30

T = TypeVar("T")


class _Delta(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Tokens(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: dict[str, Any] | None = None


class _Chunk(msgspec.Struct):
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Tokens | None = None
    error: Any = None


class _Passing(Exception):
    """A fault that another attempt may not meet."""

    def __init__(self, why: str, retry_after: str = "") -> None:
        super().__init__(why)
        self.pause = int(retry_after) if retry_after.isdecimal() else 0


class Remote:
    """`url` is the API's base, such as `https://api.example.com/v1`. `timeout` bounds each silence, in seconds."""

    kind: AgentKind = "remote"

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        instructions: str | None = None,
        name: str | None = None,
        timeout: float = 120,
        attempts: int = 4,
        backoff: float = 0.5,
    ) -> None:
        self._url = url.strip().rstrip("/").removesuffix("/chat/completions")
        parts = urlsplit(self._url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise Misconfigured("Remote takes a URL that starts with http:// or https://, then the model's name.")
        if attempts < 1 or timeout <= 0:
            raise Misconfigured("Remote needs at least one attempt, and a timeout above zero.")
        self.name: str | None = name or model
        self._model, self._instructions = model, instructions or ""
        self._api_key = (api_key or "").strip()
        self._timeout, self._attempts = timeout, attempts
        self._backoff = tenacity.wait_random_exponential(backoff, min=backoff / 2, max=_LONGEST_PAUSE_S)

    @cached_property
    def _client(self) -> httpx2.AsyncClient:
        # Not OpenAI's client, which would send the worker's OPENAI_* credentials to someone else's server.
        return httpx2.AsyncClient(
            base_url=self._url,
            headers={"authorization": f"Bearer {self._api_key}"} if self._api_key else {},
            timeout=self._timeout,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        )

    async def answer(self, run: Run) -> None:
        async def attempt() -> tuple[bytes, Usage]:
            run.rewrite("")
            run.answer.catch_up()
            return b"", await self._stream(self._instructions, as_text(with_transcript(run)), run.say, run.think)

        await run.model_step("remote", lambda: self._retried(attempt))

    async def complete(self, instructions: str, prompt: str, max_tokens: int) -> tuple[str, Usage]:
        async def attempt() -> tuple[str, Usage]:
            pieces: list[str] = []
            usage = await self._stream(instructions, prompt, pieces.append, lambda _: None, max_tokens)
            return as_text("".join(pieces)), usage

        return await self._retried(attempt)

    async def _retried(self, attempt: Callable[[], Awaitable[T]]) -> T:
        def pause(state: tenacity.RetryCallState) -> float:
            fault: Any = state.outcome and state.outcome.exception()
            return float(min(_LONGEST_PAUSE_S, max(self._backoff(state), fault.pause)))

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_Passing),
            stop=tenacity.stop_after_attempt(self._attempts),
            wait=pause,
            reraise=True,
        )
        try:
            return await retrying(attempt)
        except _Passing as fault:
            raise TurnFailed(
                f"The remote agent failed on attempt {self._attempts} of {self._attempts}: {fault}"
            ) from None

    async def _stream(
        self,
        instructions: str,
        prompt: str,
        say: Callable[[str], None],
        think: Callable[[str], None],
        max_tokens: int | None = None,
    ) -> Usage:
        system = [{"role": "system", "content": instructions}] if instructions.strip() else []
        body = {
            "model": self._model,
            "messages": [*system, {"role": "user", "content": prompt}],
            "stream": True,
            "stream_options": {"include_usage": True},
            "store": False,
        }
        if max_tokens:  # OpenAI's newer models refuse the old name, and other servers may not know the new one
            body["max_completion_tokens" if self._client.base_url.host == "api.openai.com" else "max_tokens"] = (
                max_tokens
            )
        usage, finished = UNMEASURED, False
        try:
            async with self._client.stream("POST", "chat/completions", json=body) as response:
                await _check(response)
                async for event in httpx2.EventSource(response, max_event_size=None):
                    if event.data == "[DONE]":
                        finished = True
                    elif event.data:
                        chunk = _parsed(event.data)
                        for choice in chunk.choices or ():
                            finished = finished or bool(choice.finish_reason)
                            if delta := choice.delta:
                                think(delta.reasoning_content or delta.reasoning or "")
                                say(delta.content or delta.refusal or "")
                        if counted := chunk.usage:
                            cached = (counted.prompt_tokens_details or {}).get("cached_tokens") or 0
                            tokens = counted.prompt_tokens or 0, counted.completion_tokens or 0, cached
                            usage = priced(chunk.model or self._model, self._url, *tokens)
        except httpx2.TimeoutException:
            raise _Passing("it timed out.") from None
        except httpx2.RequestError:
            raise _Passing("the connection failed or broke.") from None
        if not finished:
            raise _Passing("its stream ended before the answer did.")
        return usage


def _explanation(error: Any) -> str:
    for field in ("error", "message"):
        error = error.get(field, error) if isinstance(error, dict) else error
    return head(as_text(error), 500)


async def _check(response: httpx2.Response) -> None:
    if response.is_success:
        if "text/event-stream" not in response.headers.get("content-type", "").lower():
            raise TurnFailed("The remote agent did not answer with a stream. Check that its URL is the API's base.")
        return
    said: Any = await anext(response.aiter_text(), "")
    with suppress(ValueError):
        said = json.loads(said)
    why = f"it answered HTTP {response.status_code}. {_explanation(said)}".strip()
    if response.status_code in (408, 429) or response.is_server_error:
        raise _Passing(why, response.headers.get("retry-after", ""))
    raise TurnFailed(f"The remote agent refused the request: {why}")


def _parsed(data: str) -> _Chunk:
    try:
        # The standard parser lets through half a surrogate pair, whose other half may open the next chunk.
        chunk = msgspec.convert(json.loads(data), _Chunk)
    except (ValueError, msgspec.ValidationError):
        raise _Passing("its stream held something that is no chat completion chunk.") from None
    if chunk.error:
        raise _Passing(f"its stream reported an error. {_explanation(chunk.error)}")
    return chunk
