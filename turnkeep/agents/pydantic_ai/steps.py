"""Runs each of Pydantic AI's durable operations as a step of the turn."""

import copy
import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.durable_exec import (
    DurableOperation,
    DurableOperationBackend,
    JournalOperationNamer,
    ModelCompactMessagesId,
    ModelRequestId,
    ModelRequestParams,
    ToolsetCallToolId,
    ToolsetCallToolParams,
    durable_unit_scope,
)
from pydantic_ai.messages import ModelResponse, RetryFeedbackPart
from pydantic_ai.models import Model
from pydantic_ai.usage import RunUsage

from turnkeep.agents.inputs import as_json, as_text
from turnkeep.agents.pydantic_ai.model import usage_of
from turnkeep.agents.run import Run, ToolOutcome, current_scope, digest
from turnkeep.core.journal import Step
from turnkeep.core.limits import TOOL_RESULT_BYTES
from turnkeep.core.text import cut
from turnkeep.core.usage import Usage

_NAMER = JournalOperationNamer("")
_WAITING = {"approval_required": "[waits for approval]", "call_deferred": "[waits for its result]"}

Perform = Callable[[], Awaitable[tuple[Any, Any]]]
"""Does an operation, and gives its result both as it is and as JSON data."""


def step_key(name: str, ctx: RunContext[Any] | None, *parts: object) -> str:
    """Parallel calls finish in any order and providers reuse call IDs, so a key holds both the step and the call."""
    place = (ctx.run_step, ctx.tool_call_id) if ctx else ()
    return current_scope.get().next_key(f"{name}:{digest(*place, *parts)}")


def _outcome(record: dict[str, Any]) -> ToolOutcome:
    if "result" not in record:
        why = _WAITING.get(record["kind"]) or record.get("message") or record.get("errors", "")
        return ToolOutcome(as_text(record).encode(), as_text(why), failed=record["kind"] not in _WAITING)
    result = record["result"]
    if record["kind"] != "tool_content_result" and isinstance(result, dict) and result.get("kind") == "tool-return":
        result = result["return_value"]
    whole = as_text(result)
    if (shown := cut(whole, TOOL_RESULT_BYTES)) is not whole:
        record = {**record, "kind": "tool_return", "result": shown}
    return ToolOutcome(as_text(record).encode(), shown)


@dataclass
class Steps:
    """The steps of one attempt at a turn."""

    run: Run
    before_reply: str = ""
    """The answer as it stood before the model's latest reply."""
    models: dict[str, Model] = field(default_factory=dict)
    """Those that the run chose beside the agent's own."""
    _requests: int = 0
    _tools_running: int = 0
    _metered: RunUsage = field(default_factory=RunUsage)

    async def model(self, params: object, perform: Perform) -> bytes:
        async def request() -> tuple[bytes, Usage]:
            result, data = await perform()
            return as_text(data).encode(), usage_of(result if isinstance(result, ModelResponse) else result.response)

        if isinstance(params, ModelRequestParams):
            rejected = any(isinstance(part, RetryFeedbackPart) for part in params.run_context.messages[-1].parts)
            if rejected or params.attempt > 1:
                self.run.rewrite(self.before_reply)
            self.before_reply = self.run.text
        # A failed request takes no number, so that a replay meets the fallback's reply and asks no model again.
        value = await self.run.model_step(f"model:{self._requests}", request)
        self._requests += 1
        return value

    async def tool(self, params: ToolsetCallToolParams, perform: Perform) -> bytes:
        key = step_key("tool", params.ctx, params.name)

        async def call() -> ToolOutcome:
            if not self._tools_running:
                self._metered = copy.copy(params.ctx.usage)
            self._tools_running += 1
            try:
                _, record = await perform()
            finally:
                self._tools_running -= 1
            self._meter_delegates(key, params.ctx.usage)
            return _outcome(record)

        return await self.run.tool_step(key, params.name, as_json(params.tool_args), call)

    def _meter_delegates(self, key: str, total: RunUsage) -> None:
        """Count what agents that tools ran with `usage=ctx.usage` have spent."""
        if total.requests > self._metered.requests:
            spent, self._metered = total - self._metered, copy.copy(total)
            usage = Usage(spent.requests, spent.input_tokens, spent.output_tokens, spent.cost)
            self.run.meter(f"{key}:usage", Step(b"", usage=usage))

    async def other(self, name: str, params: object, perform: Perform) -> bytes:
        async def work() -> bytes:
            return json.dumps((await perform())[1]).encode()

        ctx = getattr(params, "run_context", None) or getattr(params, "ctx", None)
        return await self.run.plain_step(step_key("work", ctx, name), work)


current_steps: ContextVar[Steps] = ContextVar("turnkeep_pydantic_ai_steps")


@dataclass
class _Bound:
    operation: DurableOperation[Any, Any, Any]

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        steps, codec, kind = current_steps.get(), self.operation.result_codec, self.operation.operation_id

        async def perform() -> tuple[Any, Any]:
            with durable_unit_scope():
                result = await self.operation.handler(params)
            return result, codec.dump(result)

        if isinstance(kind, ModelRequestId | ModelCompactMessagesId):
            value = await steps.model(params, perform)
        elif isinstance(kind, ToolsetCallToolId):
            value = await steps.tool(params, perform)
        else:
            value = await steps.other(_NAMER.operation_name(kind), params, perform)
        # Read back even when fresh, so that the agent sees the same on a replay.
        return codec.load(json.loads(value))


class Backend(DurableOperationBackend[None]):
    def bind(self, operation: DurableOperation[Any, Any, Any]) -> Any:
        return _Bound(operation)

    def config_for_tool(self, operation: object, *, tool: object, tool_name: str) -> None:
        return None

    def registrations(self) -> tuple[()]:
        return ()
