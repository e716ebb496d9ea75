"""Streams a model's reply to the turn's readers, while the agent gets it whole, as it does alone.

That also spares each chunk the trip through the agent's graph.
"""

import copy
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from turnkeep.agents.providers.chat_endings import ChatEnding
from turnkeep.agents.providers.faults import BrokenStream, ProviderError, cannot_stream
from turnkeep.agents.providers.gathering import gathering_responses
from turnkeep.agents.providers.overrides import changes_only_whole_replies
from turnkeep.agents.providers.pacing import Pace
from turnkeep.agents.providers.prices import priced
from turnkeep.agents.providers.quirks import Extras, Quirks
from turnkeep.agents.providers.storage import may_store
from turnkeep.agents.replies import ModelRequest
from turnkeep.core.usage import Usage

_ALWAYS_GIVE_A_REASON = ("anthropic", "google", "bedrock")


def usage_of(response: ModelResponse) -> Usage:
    used = response.usage
    if used.cost is None and (used.input_tokens or used.output_tokens):
        with suppress(LookupError, ValueError, AssertionError):
            return Usage(1, used.input_tokens, used.output_tokens, response.cost().total_price)
    if used.cost is None:
        counts = used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
        return priced(response.model_name or "", response.provider_url, *counts)
    return Usage(1, used.input_tokens, used.output_tokens, used.cost)


async def respond(
    model: Model,
    messages: list[ModelMessage],
    settings: ModelSettings | None,
    parameters: ModelRequestParameters,
    request: ModelRequest,
    quirks: Quirks,
) -> ModelResponse:
    response = await _streaming(model, request, quirks).request(messages, settings, parameters)
    request.finish = response.finish_reason if response.finish_reason in ("length", "content_filter") else "complete"
    request.has_calls = bool(response.tool_calls)
    return response


def _streaming(model: Model, request: ModelRequest, quirks: Quirks) -> Model:
    """Only the innermost models stream. A fallback judges whole responses, and catches a stream that breaks."""
    if isinstance(model, FallbackModel):
        outer: Model = copy.copy(model)
        vars(outer)["models"] = [_streaming(each, request, quirks) for each in model.models]
    elif isinstance(model, WrapperModel):
        outer = copy.copy(model)
        vars(outer)["wrapped"] = _streaming(model.wrapped, request, quirks)
    else:
        outer = _Streaming(model, request, quirks)
    return outer


def _openai_class(name: str) -> Any:
    # Whoever made such a model has imported its module, which is slow to import.
    return getattr(sys.modules.get("pydantic_ai.models.openai"), name, ())


def _is_openai(model: Model, name: str) -> bool:
    return isinstance(model, _openai_class(name))


@cache
def _with_own_client(kind: type) -> type:
    """A model's `client` is a property, which only a subclass can replace."""
    return type(kind.__name__, (kind,), {"client": None})


def _with_client(model: Any, change: Callable[[Any], Any]) -> Any:
    stand_in: object = object.__new__(_with_own_client(model.__class__))
    vars(stand_in).update(vars(model), client=change(model.client))
    return stand_in


class _Streaming(WrapperModel):
    def __init__(self, wrapped: Model, request: ModelRequest, quirks: Quirks) -> None:
        super().__init__(wrapped)
        self._request, self._quirks = request, quirks

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        model = self.wrapped
        chosen = {**(model.settings or {}), **(model_settings or {})}
        is_chat = _is_openai(model, "OpenAIChatModel")
        stores = may_store(model.base_url) if is_chat else _is_openai(model, "OpenAIResponsesModel")
        has_a_say = chosen.keys() & {"openai_store", "openai_previous_response_id", "openai_background"}
        wanted = Extras(not changes_only_whole_replies(model, "request", "request_stream"), stores and not has_a_say)

        async def send(extras: Extras) -> ModelResponse:
            settings = {**(model_settings or {}), "openai_store": False} if extras.store_off else model_settings
            asked = messages, cast(ModelSettings | None, settings), model_request_parameters
            return await (self._streamed(is_chat, *asked) if extras.stream else self._whole(*asked))

        self._request.start_over()
        self._request.model = model.model_name
        try:
            return await self._quirks.request((type(model), model.base_url, model.model_name), wanted, send)
        except ProviderError as error:  # as the SDK's own error, so that a fallback model takes over
            raise ModelAPIError(model.model_name, str(error)) from error

    async def _whole(self, *asked: Any) -> ModelResponse:
        response = await self.wrapped.request(*asked)
        self._request.spend(usage_of(response))
        for part in response.parts:
            self._show(part)
        return response

    async def _streamed(self, is_chat: bool, *asked: Any) -> ModelResponse:
        model, ending = self.wrapped, ChatEnding(self._request.before_write)
        if is_chat:
            model = _with_client(model, ending.watching)
        elif type(model) is _openai_class("OpenAIResponsesModel"):  # a subclass may keep state, which a copy would lose
            model = _with_client(model, lambda client: gathering_responses(client, self._request.before_write))
        stream: StreamedResponse | None = None
        try:
            async with model.request_stream(*asked) as stream:
                await self._read(stream)
            response = stream.get()
            ending.finish()
            self._check_whole(response)
        except Exception as error:
            if stream is not None and not cannot_stream(error):
                self._request.spend(_usage_so_far(stream.get()), is_whole=False)
            raise
        self._request.spend(usage_of(response))
        return response

    async def _read(self, stream: StreamedResponse) -> None:
        pace = Pace()
        async for event in stream:
            if pace.is_due():
                await pace.pause()
            if isinstance(event, PartDeltaEvent):
                self._show(event.delta)
            elif isinstance(event, PartStartEvent):
                self._show(event.part)

    def _show(self, part: object) -> None:
        match part:
            case TextPartDelta(content_delta=text) | TextPart(content=text):
                self._request.say(text)
            case ThinkingPartDelta(content_delta=thought) | ThinkingPart(content=thought):
                self._request.think(thought or "")

    def _check_whole(self, response: ModelResponse) -> None:
        has_reason = (response.provider_details or {}).keys() & {"finish_reason", "refusal", "block_reason"}
        owes_reason = self.wrapped.system.startswith(_ALWAYS_GIVE_A_REASON) or may_store(response.provider_url)
        if response.state == "incomplete" and response.finish_reason is None:
            raise BrokenStream
        if response.state == "complete" and owes_reason and not has_reason:
            raise BrokenStream


def _usage_so_far(response: ModelResponse) -> Usage:
    """A stream that broke may have told what it was given, but not all that it wrote."""
    usage = usage_of(response)
    is_final = (response.provider_details or {}).get("finish_reason")
    return usage if is_final else Usage(1, usage.input_tokens, usage.output_tokens, None)
