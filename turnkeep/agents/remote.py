"""An agent behind an OpenAI-compatible chat endpoint."""

import json
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec

from turnkeep.agents.inputs import as_text, with_transcript
from turnkeep.agents.protocol import SideRequest
from turnkeep.agents.providers.chat_endings import finish_of
from turnkeep.agents.providers.faults import BrokenStream, EmptyReply, ProviderError
from turnkeep.agents.providers.prices import UNMEASURED, cache_tokens, priced
from turnkeep.agents.providers.quirks import Extras, Quirks
from turnkeep.agents.providers.reasoning import InlineReasoning, split_reasoning
from turnkeep.agents.providers.storage import may_store
from turnkeep.agents.replies import Backoff, ModelRequest, Replies
from turnkeep.agents.run import Run
from turnkeep.core.catalog import AgentKind
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.text import head
from turnkeep.core.usage import Usage


class _Part(msgspec.Struct):
    text: str | None = None
    thinking: "str | list[_Part] | None" = None


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(msgspec.Struct):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Tokens(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: dict[str, Any] | None = None
    cache_creation_input_tokens: int | None = None


class _Chunk(msgspec.Struct):
    """A piece of a stream, or a whole completion."""

    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Tokens | None = None
    error: Any = None


class _Reply:
    """One reply as it arrives."""

    def __init__(self, request: ModelRequest, model: str, url: str) -> None:
        self._request, self._model, self._url = request, model, url
        self._splitter = InlineReasoning(request.say, request.think)
        self._pieces: list[str] = []
        self._reason: str | None = None
        self.usage: Usage = UNMEASURED
        self.has_ended = False

    def add(self, data: str | bytes) -> None:
        chunk = _parsed(data)
        for choice in chunk.choices or ():
            self._reason = choice.finish_reason or self._reason
            self._write(choice.delta or choice.message or _Message())
        if counted := chunk.usage:
            read, written = cache_tokens(counted.prompt_tokens_details)
            tokens = counted.prompt_tokens or 0, counted.completion_tokens or 0
            written = written or counted.cache_creation_input_tokens or 0
            self.usage = priced(chunk.model or self._model, self._url, *tokens, read, written)

    def _write(self, message: _Message) -> None:
        self._request.think(message.reasoning_content or message.reasoning or "")
        content = message.content or message.refusal or ""
        for part in [_Part(content)] if isinstance(content, str) else content:
            thinking = part.thinking or ""
            self._request.think(thinking if isinstance(thinking, str) else "".join(p.text or "" for p in thinking))
            self._pieces.append(part.text or "")
            self._splitter.add(part.text or "")

    def text(self) -> str:
        if not (self.has_ended or self._reason):
            raise BrokenStream("Its stream ended before the answer did.")
        self._request.finish = finish_of(self._reason)
        self._splitter.close()
        reasoning, text = split_reasoning("".join(self._pieces))
        if not text.strip():
            raise EmptyReply(f"Its reply had no text, and the finish reason {self._reason}.")
        self._request.correct(text, reasoning)
        return text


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
        attempts: int | None = None,
        backoff: float = 0.5,
    ) -> None:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise Misconfigured("Remote takes a URL that starts with http:// or https://, then the model's name.")
        if (attempts is not None and attempts < 1) or timeout <= 0:
            raise Misconfigured("Remote needs at least one attempt, and a timeout above zero.")
        base = parts.path.rstrip("/").removesuffix("/chat/completions")
        self._url = parts._replace(path=f"{base}/chat/completions").geturl()
        self.name: str | None = name or model
        self._model, self._instructions = model, instructions or ""
        self._api_key, self._timeout = (api_key or "").strip(), timeout
        self._backoff, self._quirks = Backoff(backoff, attempts), Quirks()

    @cached_property
    def _client(self) -> httpx2.AsyncClient:
        # Not OpenAI's client, which would send the worker's OPENAI_* credentials to someone else's server.
        return httpx2.AsyncClient(
            headers={"authorization": f"Bearer {self._api_key}"} if self._api_key else {},
            timeout=self._timeout,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        )

    async def answer(self, run: Run) -> None:
        async def send(request: ModelRequest) -> bytes:
            await self._request(self._body(self._instructions, as_text(with_transcript(run))), request)
            return b""

        run.accept_message(run.message)
        await Replies(run, backoff=self._backoff).next(send)

    async def complete(self, side: SideRequest, request: ModelRequest) -> str:
        # OpenAI's newer models refuse the old name, and other servers may not know the new one.
        limit = "max_completion_tokens" if may_store(self._url) else "max_tokens"
        return await self._request(self._body(side.instructions, side.prompt) | {limit: side.max_tokens}, request)

    def _body(self, instructions: str, prompt: str) -> dict[str, Any]:
        system = [{"role": "system", "content": instructions}] if instructions.strip() else []
        return {"model": self._model, "messages": [*system, {"role": "user", "content": prompt}]}

    async def _request(self, body: dict[str, Any], request: ModelRequest) -> str:
        async def send(extras: Extras) -> str:
            streamed = {"stream": True, "stream_options": {"include_usage": True}} if extras.stream else {}
            return await self._post(body | streamed | ({"store": False} if extras.store_off else {}), request)

        try:
            return await self._quirks.request(self._url, Extras(store_off=may_store(self._url)), send)
        except httpx2.TimeoutException:
            raise BrokenStream("It timed out.") from None
        except httpx2.RequestError:
            raise BrokenStream("The connection failed or broke.") from None

    async def _post(self, body: dict[str, Any], request: ModelRequest) -> str:
        async with self._client.stream("POST", self._url, json=body) as response:
            await _check(response)
            reply = _Reply(request, self._model, self._url)
            try:
                if "text/event-stream" in response.headers["content-type"].lower():
                    async for event in httpx2.EventSource(response, max_event_size=None):
                        if event.data == "[DONE]":
                            reply.has_ended = True
                        elif event.data:
                            reply.add(event.data)
                else:
                    reply.add(await response.aread())
                    reply.has_ended = True
                text = reply.text()
            except Exception:
                request.spend(reply.usage, is_whole=False)
                raise
        request.spend(reply.usage)
        return text


def _explanation(error: Any) -> str:
    for field in ("error", "message"):
        error = error.get(field, error) if isinstance(error, dict) else error
    return head(as_text(error), 500)


async def _check(response: httpx2.Response) -> None:
    if response.is_success:
        if not any(kind in response.headers.get("content-type", "").lower() for kind in ("event-stream", "json")):
            raise ProviderError("It did not answer with a stream. Check that its URL is the API's base.", 404)
        return
    said: Any = await anext(response.aiter_text(), "")
    with suppress(ValueError):
        said = json.loads(said)
    why = f"It answered HTTP {response.status_code}. {_explanation(said)}".strip()
    raise ProviderError(why, max(400, response.status_code), response.headers)


def _parsed(data: str | bytes) -> _Chunk:
    try:
        # The standard parser lets through half a surrogate pair, whose other half may open the next chunk.
        chunk = msgspec.convert(json.loads(data), _Chunk)
    except (ValueError, msgspec.ValidationError):
        raise EmptyReply("It sent something that is no chat completion.") from None
    if chunk.error:
        code = chunk.error.get("code") if isinstance(chunk.error, dict) else None
        why = f"Its stream reported an error. {_explanation(chunk.error)}"
        raise ProviderError(why, code if isinstance(code, int) and 400 <= code < 600 else 500)
    return chunk
