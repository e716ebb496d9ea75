"""An agent behind an OpenAI-compatible chat endpoint."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import openai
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
    def _client(self) -> openai.AsyncOpenAI:
        # Left unset, the key and the account would come from OPENAI_* and go to someone else's server.
        unsent: Any = {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        return openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._api_key or "none",
            default_headers=unsent,
            timeout=self._timeout,
            max_retries=0,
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
        system: list[Any] = [{"role": "system", "content": instructions}] if instructions.strip() else []
        usage, finished = UNMEASURED, False
        # OpenAI's newer models refuse the old name of this limit, and other servers may not know the new one.
        limit = "max_completion_tokens" if urlsplit(self._url).hostname == "api.openai.com" else "max_tokens"
        with _faults_explained():
            async with await self._client.chat.completions.create(
                model=self._model,
                messages=[*system, {"role": "user", "content": prompt}],
                stream=True,
                stream_options={"include_usage": True},
                store=False,
                extra_body={limit: max_tokens} if max_tokens else None,
            ) as chunks:
                async for chunk in chunks:
                    for choice in chunk.choices or ():
                        finished = finished or bool(choice.finish_reason)
                        if delta := choice.delta:
                            think(getattr(delta, "reasoning_content", None) or getattr(delta, "reasoning", None) or "")
                            say(delta.content or delta.refusal or "")
                    if counted := chunk.usage:
                        cached = getattr(counted.prompt_tokens_details, "cached_tokens", None)
                        tokens = counted.prompt_tokens or 0, counted.completion_tokens or 0, cached or 0
                        usage = priced(chunk.model or self._model, self._url, *tokens)
        if not finished:
            raise _Passing("its stream ended before the answer did.")
        return usage


@contextmanager
def _faults_explained() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        said = error.body.get("message", "") if isinstance(error.body, dict) else error.body or ""
        why = f"it answered HTTP {error.status_code}. {head(as_text(said), 500)}".strip()
        if error.status_code in (408, 429) or error.status_code >= 500:
            raise _Passing(why, error.response.headers.get("retry-after", "")) from None
        raise TurnFailed(f"The remote agent refused the request: {why}") from None
    except (openai.APITimeoutError, httpx2.TimeoutException):
        raise _Passing("it timed out.") from None
    except (openai.APIConnectionError, httpx2.TransportError):
        raise _Passing("the connection failed or broke.") from None
    except openai.APIError as error:
        raise _Passing(f"its stream reported an error. {head(as_text(error.message), 500)}") from None
    except json.JSONDecodeError:
        raise _Passing("its stream was not valid JSON.") from None
