"""Streams a model's reply to the turn's readers, while the agent gets it whole, as it does alone."""

from contextlib import aclosing
from typing import Any, NamedTuple

from agents import (
    ItemHelpers,
    Model,
    ModelBehaviorError,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
)

from turnkeep.agents.openai_agents import internals
from turnkeep.agents.providers.chat_endings import ChatEnding, finish_of
from turnkeep.agents.providers.faults import BrokenStream, ProviderError, cannot_stream, status_of
from turnkeep.agents.providers.gathering import gathering_responses
from turnkeep.agents.providers.overrides import changes_only_whole_replies
from turnkeep.agents.providers.pacing import Pace
from turnkeep.agents.providers.prices import UNMEASURED, cache_tokens, priced
from turnkeep.agents.providers.quirks import Extras, Quirks
from turnkeep.agents.providers.reasoning import InlineReasoning, split_reasoning
from turnkeep.agents.providers.storage import may_store
from turnkeep.agents.replies import ModelRequest
from turnkeep.core.usage import Usage

_TEXT = ("response.output_text.delta", "response.refusal.delta")
_REASONING = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_STATUS_OF_CODE = {"rate_limit_exceeded": 429, "server_error": 500, None: 500}

Arguments = dict[str, Any]
"""Those of `Model.get_response`."""


class Reply(NamedTuple):
    output: list[Any]
    usage: Any
    response_id: str | None = None


def text_of(output: list[Any]) -> str:
    return "".join(ItemHelpers.extract_text(item) or "" for item in output)


async def respond(model: Model, arguments: Arguments, request: ModelRequest, quirks: Quirks) -> Reply:
    settings: ModelSettings = arguments["model_settings"]
    url = getattr(internals.client_of(model), "base_url", None)
    stores = isinstance(model, OpenAIResponsesModel) or may_store(url)
    has_a_say = settings.store is not None or arguments.get("previous_response_id") or arguments.get("conversation_id")
    wanted = Extras(not changes_only_whole_replies(model, "get_response", "stream_response"), stores and not has_a_say)

    async def send(extras: Extras) -> Reply:
        added = ModelSettings(store=False if extras.store_off else None, include_usage=extras.stream or None)
        exchange = _Exchange(model, url and str(url), request)
        return await exchange.reply(arguments | {"model_settings": added.resolve(settings)}, streamed=extras.stream)

    request.model = str(getattr(model, "model", ""))
    return await quirks.request((type(model), str(url), request.model), wanted, send)


class _Exchange:
    def __init__(self, model: Model, url: str | None, request: ModelRequest) -> None:
        self._url, self._request, self._ending = url, request, ChatEnding(request.before_write)
        self._is_chat = not isinstance(model, OpenAIResponsesModel)
        self._model, client = model, internals.client_of(model)
        if client and isinstance(model, OpenAIChatCompletionsModel):
            self._model = internals.with_client(model, self._ending.watching(client))
        elif client and type(model) is OpenAIResponsesModel:  # a subclass may keep state, which a copy would lose
            self._model = internals.with_client(model, gathering_responses(client, request.before_write))
        self._has_begun = self._has_spoken = False
        self._usage: Any = None
        self._cut_by: str | None = None

    async def reply(self, arguments: Arguments, *, streamed: bool) -> Reply:
        request = self._request
        try:
            reply = await (self._streamed(arguments) if streamed else self._whole(arguments))
            finish = self._ending.finish()
        except Exception as error:
            if self._has_begun and not (cannot_stream(error) or (status_of(error) and not self._has_spoken)):
                request.spend(self._spent(), is_whole=False)
            if isinstance(error, ModelBehaviorError) and "ended before" in str(error):
                raise BrokenStream from error
            raise
        request.spend(usage := self._spent())
        limit = arguments["model_settings"].max_tokens
        if not self._ending.was_seen and self._is_chat and limit and usage.output_tokens >= limit:
            self._cut_by = "length"  # LiteLLM's model and others of the kind give no finish reason
        request.finish = finish_of(self._cut_by) if self._cut_by else finish
        self._take_out_reasoning(reply.output)
        return reply

    def _spent(self) -> Usage:
        if usage := self._usage:
            counts = usage.input_tokens or 0, usage.output_tokens or 0, *cache_tokens(usage.input_tokens_details)
        elif told := self._ending.closing_usage():  # the SDK objected to the reply before it passed this on
            cached = cache_tokens(told.get("prompt_tokens_details"))
            counts = told.get("prompt_tokens") or 0, told.get("completion_tokens") or 0, *cached
        else:
            return UNMEASURED
        return priced(self._request.model, self._url, *counts)

    async def _whole(self, arguments: Arguments) -> Reply:
        response = await self._model.get_response(**arguments)
        self._has_begun, self._usage = True, response.usage
        if any(getattr(item, "status", None) == "incomplete" for item in response.output):
            self._cut_by = "length"
        for item in response.output:
            for part in (*item.summary, *(item.content or ())) if item.type == "reasoning" else ():
                self._request.think(part.text)
        return Reply(response.output, response.usage, response.response_id)

    async def _streamed(self, arguments: Arguments) -> Reply:
        items, end, pace = [], None, Pace()
        splitter = InlineReasoning(self._request.say, self._request.think)
        events: Any = self._model.stream_response(**arguments)
        try:
            async with aclosing(events):
                async for event in events:
                    self._has_begun = True
                    if pace.is_due():
                        await pace.pause()
                    if event.type in _TEXT:
                        self._has_spoken = True
                        splitter.add(event.delta)
                    elif event.type in _REASONING:
                        self._request.think(event.delta)
                    elif event.type == "response.output_item.done":
                        items.append(event.item)
                    elif event.type in _ENDS:
                        end, self._usage = event, event.response.usage
                    elif event.type == "error":
                        raise _reported(event)
        except ModelBehaviorError:
            self._has_begun = True
            if end is None:  # else the SDK objects to an ending that is judged below
                raise
        splitter.close()
        if end is None:
            raise BrokenStream
        response, output = end.response, end.response.output or items
        if end.type == "response.failed":
            raise _reported(response.error)
        if end.type == "response.incomplete":
            self._cut_by = getattr(response.incomplete_details, "reason", None) or "length"
            if not text_of(output):
                self._has_spoken = True
                raise ModelBehaviorError(f"The model's reply was cut before it had any text: {self._cut_by}.")
        return Reply(output, response.usage, None if self._is_chat else response.id)

    def _take_out_reasoning(self, output: list[Any]) -> None:
        """Neither the agent's output nor its next request should hold it."""
        reasoning = ""
        first = next((part for item in output if item.type == "message" for part in item.content), None)
        if first is not None and first.type == "output_text":
            reasoning, first.text = split_reasoning(first.text)
        if not self._has_spoken:  # it came in one piece
            self._request.think(reasoning)
            self._request.say(text_of(output))
        self._request.correct(text_of(output), reasoning)


def _reported(error: Any) -> ProviderError:
    code = getattr(error, "code", None)
    return ProviderError(
        f"The model reported an error: {code}. {getattr(error, 'message', '')}", _STATUS_OF_CODE.get(code, 400)
    )
