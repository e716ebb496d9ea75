"""Makes each call of a function tool a step of the turn."""

import copy
import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from agents import (
    FunctionTool,
    RunContextWrapper,
    RunResultStreaming,
)
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    ValidToolOutputPydanticModels,
    _invoke_function_tool_with_metadata,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval
from pydantic_core import to_jsonable_python

from turnkeep.agents.inputs import as_text
from turnkeep.agents.run import Run, ToolOutcome, digest
from turnkeep.core.limits import TOOL_RESULT_BYTES
from turnkeep.core.text import cut

streamed_runs: ContextVar[list[RunResultStreaming]] = ContextVar("turnkeep_streamed_runs")
"""The streamed runs that the current tool call began. One that is interrupted ends the call early."""


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)


def _storable(output: Any, *, typed: bool) -> Any:
    """JSON data that the SDK shows the model just as it would show the output."""
    parts = output if isinstance(output, list | tuple) else [output]
    if typed or any(isinstance(part, ValidToolOutputPydanticModels) for part in parts):
        return to_jsonable_python(output, by_alias=True, fallback=str)
    return output if _is_json(output) else str(output)


async def step(
    run: Run,
    call_id: object,
    name: str,
    arguments: str,
    call: Callable[[], Awaitable[tuple[Any, bool]]],
    *,
    typed: bool,
) -> tuple[Any, bool]:
    """Make a call once. It gives the output, and whether that is the SDK's own word of a failure."""
    fresh: list[Any] = []

    async def once() -> ToolOutcome:
        nested: list[RunResultStreaming] = []
        token = streamed_runs.set(nested)
        try:
            output, failed = await call()
        finally:
            streamed_runs.reset(token)
        kept = _storable(output, typed=typed)
        whole = as_text(kept)
        if (shown := cut(whole, TOOL_RESULT_BYTES)) is not whole:
            kept = shown
        value = as_text([kept, failed])
        if shown is whole and json.loads(value)[0] == kept:  # guardrails and hooks may expect the object itself
            fresh.append(output)
        return ToolOutcome(value.encode(), shown, failed, finished=not any(each.interruptions for each in nested))

    output, failed = json.loads(await run.tool_step(f"tool:{digest(call_id)}", name, arguments, once))
    return fresh[0] if fresh else output, failed


def journaled(run: Run, tool: FunctionTool) -> FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        async def call() -> tuple[Any, bool]:
            result = await _invoke_function_tool_with_metadata(function_tool=tool, context=context, arguments=arguments)
            return result.output, result.is_sdk_generated_error

        typed = tool.output_json_schema is not None
        output, failed = await step(run, context.tool_call_id, tool.name, arguments, call, typed=typed)
        setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, failed)  # a failure need not fit the output schema
        return output

    async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        # The SDK trusts a policy only with arguments that validation leaves alone, which the original tool knows.
        decision = await evaluate_function_tool_approval(tool, context, json.dumps(arguments), call_id)
        return decision.outcome == "require_approval"

    stand_in = copy.copy(tool)
    stand_in.on_invoke_tool = invoke
    stand_in.timeout_seconds = None  # it applies inside the step, so that a call that timed out is journaled too
    if callable(tool.needs_approval):
        stand_in.needs_approval = needs_approval
    return stand_in
