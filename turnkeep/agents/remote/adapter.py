"""An agent behind an OpenAI-compatible chat endpoint."""

import json
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import httpx2

from turnkeep.agents.inputs import as_text
from turnkeep.agents.protocol import SideRequest
from turnkeep.agents.providers.faults import BrokenStream, ProviderError
from turnkeep.agents.providers.quirks import Extras, Quirks
from turnkeep.agents.providers.storage import may_store
from turnkeep.agents.remote.history import conversation
from turnkeep.agents.remote.reply import Reply, explanation
from turnkeep.agents.replies import Backoff, ModelRequest, Replies
from turnkeep.agents.run import Run
from turnkeep.core.catalog import AgentKind
from turnkeep.core.parts import SourcePart
from turnkeep.core.refusals import Misconfigured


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
            reply = await self._request(self._body(self._instructions, conversation(run)), request)
            return as_text([[[source.url, source.title] for source in reply.sources], reply.images]).encode()

        run.accept_message(run.message)
        sources, images = json.loads(await Replies(run, backoff=self._backoff).next(send) or "[[], []]")
        run.parts = [
            *run.answer.draft.as_parts(),
            *filter(None, map(run.files.keep_url, images)),
            *(SourcePart(*source) for source in sources),
        ]

    async def complete(self, side: SideRequest, request: ModelRequest) -> str:
        # OpenAI's newer models refuse the old name, and other servers may not know the new one.
        limit = "max_completion_tokens" if may_store(self._url) else "max_tokens"
        body = self._body(side.instructions, [{"role": "user", "content": side.prompt}])
        return (await self._request(body | {limit: side.max_tokens}, request)).text

    def _body(self, instructions: str, messages: list[dict[str, Any]]) -> dict[str, Any]:
        system = [{"role": "system", "content": instructions}] if instructions.strip() else []
        return {"model": self._model, "messages": [*system, *messages]}

    async def _request(self, body: dict[str, Any], request: ModelRequest) -> Reply:
        async def send(extras: Extras) -> Reply:
            streamed = {"stream": True, "stream_options": {"include_usage": True}} if extras.stream else {}
            return await self._post(body | streamed | ({"store": False} if extras.store_off else {}), request)

        try:
            return await self._quirks.request(self._url, Extras(store_off=may_store(self._url)), send)
        except httpx2.TimeoutException:
            raise BrokenStream("It timed out.") from None
        except httpx2.RequestError:
            raise BrokenStream("The connection failed or broke.") from None

    async def _post(self, body: dict[str, Any], request: ModelRequest) -> Reply:
        async with self._client.stream("POST", self._url, json=body) as response:
            await _check(response)
            reply = Reply(request, self._model, self._url)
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
                reply.close()
            except Exception:
                request.spend(reply.usage, is_whole=False)
                raise
        request.spend(reply.usage)
        return reply


async def _check(response: httpx2.Response) -> None:
    if response.is_success:
        if not any(kind in response.headers.get("content-type", "").lower() for kind in ("event-stream", "json")):
            raise ProviderError("It did not answer with a stream. Check that its URL is the API's base.", 404)
        return
    said: Any = await anext(response.aiter_text(), "")
    with suppress(ValueError):
        said = json.loads(said)
    why = f"It answered HTTP {response.status_code}. {explanation(said)}".strip()
    raise ProviderError(why, max(400, response.status_code), response.headers)
