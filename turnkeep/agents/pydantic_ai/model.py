"""A model that streams to the turn's readers and hands the agent a whole response.

The agent then runs unstreamed, which spares each chunk the trip through its graph.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, cast
from urllib.parse import urlsplit

from pydantic_ai.exceptions import UnexpectedModelBehavior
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
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from turnkeep.agents.endings import CUT_OFF, requiring_an_ending
from turnkeep.agents.pacing import Pace
from turnkeep.agents.run import Run, current_scope
from turnkeep.core.usage import Usage


def usage_of(response: ModelResponse) -> Usage:
    if response.usage.cost is None:
        with suppress(LookupError, ValueError):
            response.usage.cost = response.cost().total_price
    return Usage(1, response.usage.input_tokens, response.usage.output_tokens, response.usage.cost)


def _show(run: Run, part: object) -> None:
    match part:
        case TextPartDelta(content_delta=text) | TextPart(content=text):
            run.say(text)
        case ThinkingPartDelta(content_delta=thought) | ThinkingPart(content=thought):
            run.think(thought or "")


def _cannot_stream(error: Exception) -> bool:
    # A model that is built from functions asserts that it was given one for streaming.
    return isinstance(error, NotImplementedError) or "support streamed requests" in str(error)


def _was_cut_off(response: ModelResponse) -> bool:
    """OpenAI always gives a finish reason. Some servers that imitate it end in other ways: see `endings`."""
    if response.state == "incomplete":
        return response.finish_reason is None
    has_reason = (response.provider_details or {}).keys() & {"finish_reason", "refusal"}
    is_openai = urlsplit(response.provider_url or "").hostname == "api.openai.com"
    return is_openai and response.state == "complete" and not has_reason


async def respond(
    model: Model,
    messages: list[ModelMessage],
    settings: ModelSettings | None,
    parameters: ModelRequestParameters,
    show: Callable[[object], None] = lambda _: None,
) -> ModelResponse:
    """The model's whole response. The provider keeps no copy of the exchange unless the settings ask for one."""
    settings = cast(ModelSettings, {"openai_store": False, **(model.settings or {}), **(settings or {})})
    async with AsyncExitStack() as stack:
        stack.enter_context(requiring_an_ending())
        try:
            stream = await stack.enter_async_context(model.request_stream(messages, settings, parameters))
        except (NotImplementedError, AssertionError) as error:
            if not _cannot_stream(error):
                raise
            response = await model.request(messages, settings, parameters)
            for part in response.parts:
                show(part)
            return response
        pace = Pace()
        async for event in stream:
            if pace.is_due():
                await pace.pause()
            if isinstance(event, PartDeltaEvent):
                show(event.delta)
            elif isinstance(event, PartStartEvent):
                show(event.part)
    if _was_cut_off(response := stream.get()):
        raise UnexpectedModelBehavior(CUT_OFF)
    return response


class Speaking(WrapperModel):
    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        show = partial(_show, current_scope.get().run)
        return await respond(self.wrapped, messages, model_settings, model_request_parameters, show)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        """For an agent that listens to events of its own."""
        response = await self.request(messages, model_settings, model_request_parameters)
        _, parameters = self.prepare_request(model_settings, model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=parameters)
