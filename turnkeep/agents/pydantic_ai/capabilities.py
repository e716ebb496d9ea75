"""The two capabilities that make one run of an agent a part of the turn."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolDenied,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import RetryModelRequest, ToolFailed
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse, ToolCallPart, UserPromptPart
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from turnkeep.agents.answer import Draft
from turnkeep.agents.calls import Calls, ToolCall, ToolOutcome, denial
from turnkeep.agents.inputs import as_json, as_text
from turnkeep.agents.providers.quirks import Quirks
from turnkeep.agents.pydantic_ai import results
from turnkeep.agents.pydantic_ai.history import kept_files
from turnkeep.agents.pydantic_ai.model import respond
from turnkeep.agents.replies import ModelRequest, Replies
from turnkeep.core import limits
from turnkeep.core.journal import Details, Wait
from turnkeep.core.parts import FilePart

_DENIED = ToolDenied().message


def arguments_of(part: ToolCallPart) -> str:
    return part.args if isinstance(part.args, str) else as_text(part.args or {})


def load_response(value: bytes) -> ModelResponse:
    [response] = ModelMessagesTypeAdapter.validate_json(b"[%s]" % value)
    assert isinstance(response, ModelResponse)
    return response


class _JournaledModel(WrapperModel):
    def __init__(self, wrapped: Model, replies: Replies, quirks: Quirks) -> None:
        super().__init__(wrapped)
        self._replies, self._quirks = replies, quirks

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        async def send(request: ModelRequest) -> bytes:
            asked = messages, model_settings, model_request_parameters
            response = await respond(self.wrapped, *asked, request, self._quirks)
            return as_text(ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]).encode()

        if self._replies.speaks and not self._replies.run.accepted_message.done():
            self._replies.run.accept_message(_latest_prompt(messages))
        # Read back even when fresh, so that the agent sees the same on a replay.
        return load_response(await self._replies.try_next(send))

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[CompletedStreamedResponse]:
        """For an agent that listens to events of its own."""
        response = await self.request(messages, model_settings, model_request_parameters)
        _, parameters = self.prepare_request(model_settings, model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=parameters, replay_events=True)


def _latest_prompt(messages: Sequence[ModelMessage]) -> str:
    """As hooks have left it: one may take out what no provider should see."""
    prompts = [part.content for message in messages for part in message.parts if isinstance(part, UserPromptPart)]
    pieces = [prompts[-1]] if prompts and isinstance(prompts[-1], str) else prompts[-1] if prompts else ()
    return "".join(piece for piece in pieces if isinstance(piece, str))


@dataclass
class _JournaledTools(WrapperToolset[Any]):
    call: Callable[..., Any]

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await self.call(ctx, name, tool_args, lambda: self.wrapped.call_tool(name, tool_args, ctx, tool))


@dataclass
class Journaling(AbstractCapability[Any]):
    """Stands nearest to the model and the tools, so that the agent's own hooks see a replay as they saw the first."""

    calls: Calls
    quirks: Quirks
    decides: bool = True
    """False for a nested agent that hands its deferred calls to the tool which runs it."""
    before_reply: Draft = field(default_factory=Draft)
    """The answer as it stood before the model's latest reply."""
    output_tools: set[str] = field(default_factory=set)
    _enqueued: set[int] = field(default_factory=set)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return _JournaledModel(model, self.calls.replies, self.quirks)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return toolset.visit_and_replace(lambda leaf: _JournaledTools(leaf, self._call_tool))

    async def before_run(self, ctx: RunContext[Any]) -> None:
        self.calls.run.deps.watch(self.calls.replies.key, ctx.deps)

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if not self.calls.replies.speaks:
            self.calls.replies.note_done()
        return result

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self.calls.replies.speaks:
            answer = self.calls.run.answer
            self.output_tools.update(tool.name for tool in request_context.model_request_parameters.output_tools)
            self._expect(ctx)  # so that a call which reached no tool has its ID too
            was_rejected = any(part.part_kind == "retry-feedback" for part in ctx.messages[-1].parts)
            if was_rejected or request_context.attempt > 1:
                answer.replace(self.before_reply)
            self.before_reply = answer.draft
        return request_context

    def _expect(self, ctx: RunContext[Any]) -> None:
        reply = next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
        if reply and (self.calls.replies.count or not self.calls.replies.speaks):  # else it is an earlier turn's
            self.calls.expect(reply, lambda: _calls_in(reply, self.output_tools))

    def _identify(self, ctx: RunContext[Any], call_id: str | None, name: str, arguments: str) -> ToolCall:
        self._expect(ctx)
        return self.calls.identify(call_id, name, arguments)

    async def on_tool_validate_error(self, ctx: RunContext[Any], *, call: ToolCallPart, error: Any, **_: Any) -> Any:
        """A validator may turn a finished call down for what that very call did, such as empty an account."""
        if self.calls.is_finished(self._identify(ctx, call.tool_call_id, call.tool_name, arguments_of(call))):
            return call.args_as_dict()
        raise error

    async def _call_tool(self, ctx: RunContext[Any], name: str, arguments: Any, invoke: Callable[[], Any]) -> Any:
        call = self._identify(ctx, ctx.tool_call_id, name, as_json(arguments))
        if self.calls.awaits_approval(call) and not ctx.tool_call_approved:
            raise ApprovalRequired  # its policy no longer asks
        if ctx.tool_call_approved and (reply := self.calls.denied(call)):
            raise ToolFailed(denial(reply) or _DENIED)  # a hook of the agent now approves it
        fresh: list[Any] = []
        ran = False

        async def work() -> ToolOutcome:
            nonlocal ran
            ran, before = True, set(map(id, ctx.pending_messages or ()))
            files: tuple[FilePart, ...] = ()
            try:
                result = await invoke()
            except Exception as error:
                record, logged = results.of_error(error)
                fresh.append(error)
            else:
                record, logged, is_intact = results.of_result(result)
                fresh.extend([[result]] if is_intact else [])
                files = kept_files(results.as_part(result), self.calls.run.files)
            new = [each for each in ctx.pending_messages or () if id(each) not in before | self._enqueued]
            self._enqueued.update(map(id, new))
            enqueued = [(each.messages, each.priority) for each in new]
            return results.outcome(record, logged, enqueued)._replace(files=files)

        value = await self.calls.call(call, work, approved=ctx.tool_call_approved)
        if fresh and isinstance(fresh[0], Exception):
            raise fresh.pop()
        if fresh:
            return fresh[0][0]
        record = json.loads(value)
        for messages, priority in () if ran else results.enqueued_in(record):
            ctx.enqueue(*messages, priority=priority)
        return results.replay(record)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        if not self.decides:
            return None
        parts = [*requests.approvals, *requests.calls]
        calls = [self._identify(ctx, part.tool_call_id, part.tool_name, arguments_of(part)) for part in parts]
        approvals = len(requests.approvals)
        others = [_wait_for(requests, *each) for each in zip(requests.calls, calls[approvals:], strict=True)]
        replies = await self.calls.decide(calls[:approvals], others)
        answered = [(part.tool_call_id, reply) for part, reply in zip(parts, replies, strict=True)]
        return requests.build_results(
            approvals={key: r.approved or ToolDenied(denial(r) or _DENIED) for key, r in answered[:approvals]},
            calls={key: r.text if r.approved else ToolFailed(denial(r) or _DENIED) for key, r in answered[approvals:]},
        )


def _calls_in(reply: ModelResponse, output_tools: set[str]) -> list[tuple[object, str, str]]:
    parts = (part for part in reply.tool_calls if part.tool_name not in output_tools)
    return [(part.tool_call_id, part.tool_name, arguments_of(part)) for part in parts]


def _wait_for(requests: DeferredToolRequests, part: ToolCallPart, call: ToolCall) -> Wait:
    key, metadata = f"{call.key}/deferred", requests.metadata.get(part.tool_call_id, {})
    if requests.kind(part.tool_call_id) != "question":
        return Wait(key, "event", limits.name("event name", metadata.get("event", part.tool_name)))
    given = {**part.args_as_dict(), **metadata}
    choices = tuple(map(as_text, given.get("choices") or ()))
    question = as_text(given.get("question", call.arguments))
    return Wait(key, "question", details=Details(question=question, choices=choices))


@dataclass
class Retrying(AbstractCapability[Any]):
    """Stands outermost, where it hears of a provider's error only after the agent's own fallbacks have had their go."""

    replies: Replies
    _models: list[Model] = field(default_factory=list)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        earlier = [] if request_context.attempt == 1 else self._models
        self._models = [*(model for model in earlier if model is not request_context.model), request_context.model]
        return request_context

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        await self.replies.back_off(error)
        raise RetryModelRequest(self._models[0])  # the one that was tried longest ago


def capabilities_for(journaling: Journaling) -> list[AbstractCapability[Any]]:
    return [Retrying(journaling.calls.replies), journaling]
