"""Makes each call of a function tool a step of the turn, and journals what its approval policy said."""

import copy
import inspect
import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from agents import (
    FunctionTool,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    function_tool,
)
from agents.tool import default_tool_timeout_error_message, invoke_function_tool
from agents.tool_context import ToolContext
from pydantic_core import to_jsonable_python

from turnkeep.agents.calls import ToolCall, ToolOutcome, denial
from turnkeep.agents.inputs import as_text
from turnkeep.agents.openai_agents import internals
from turnkeep.agents.openai_agents.history import kept_file
from turnkeep.agents.openai_agents.runs import current_sdk_run
from turnkeep.core.journal import Step
from turnkeep.core.limits import TOOL_RESULT_BYTES
from turnkeep.core.text import CUT_MARK, cut

DENIED = "Tool execution was not approved."

_TYPED_PARTS = (ToolOutputText, ToolOutputImage, ToolOutputFileContent)
_FILE_FIELDS = {"image_url", "file_data", "file_url", "file_id"}

Work = Callable[[], Awaitable[tuple[Any, str | None]]]
"""Calls a tool, and gives its output and, if that is only the SDK's word of a failure, what went wrong."""


async def resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)


def _is_file(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("image", "file") and bool(_FILE_FIELDS & part.keys())


def _storable(output: Any, *, typed: bool) -> tuple[Any, str]:
    """JSON data that the SDK shows the model just as it would show the output, and the text for the log."""
    parts = output if isinstance(output, list | tuple) else [output]
    if typed or any(isinstance(part, _TYPED_PARTS) for part in parts):
        kept = to_jsonable_python(output, by_alias=True, fallback=str)
    else:
        kept = output if _is_json(output) else str(output)
    parts = kept if isinstance(kept, list) else [kept]
    if files := [part for part in parts if _is_file(part)]:  # the limit is for text
        whole = " ".join(f"[{part['type']}]" if _is_file(part) else as_text(part) for part in parts)
    else:
        whole = as_text(kept)
    if (shown := cut(whole, TOOL_RESULT_BYTES)) is not whole:
        kept = [{"type": "text", "text": shown}, *files] if files else shown
    return kept, shown


async def call_once(call: ToolCall, work: Work, *, typed: bool) -> tuple[Any, bool]:
    """The call's output, and whether it failed."""
    calls, fresh = current_sdk_run.get().calls, []
    if reply := calls.denied(call):  # the last guard, for a run that the SDK cannot interrupt
        return denial(reply) or DENIED, True

    async def once() -> ToolOutcome:
        output, error = await work()
        kept, shown = _storable(output, typed=typed)
        value = as_text([kept, error is not None])
        if not shown.endswith(CUT_MARK) and json.loads(value)[0] == kept:  # hooks may expect the object itself
            fresh.append(output)
        pieces = filter(_is_file, kept if isinstance(kept, list) else [kept])
        files = tuple(filter(None, (kept_file(piece, calls.run.files) for piece in pieces)))
        return ToolOutcome(value.encode(), error or shown, error is not None, files=files)

    output, failed = json.loads(await calls.call(call, once))
    if failed:
        current_sdk_run.get().failed_calls.add(call.id)
    return fresh[0] if fresh else output, failed


async def needs_approval(call: ToolCall, policy: Callable[[], Any]) -> bool:
    sdk_run = current_sdk_run.get()
    needed = sdk_run.calls.needed_approval(call)
    needed = bool(await resolved(policy())) if needed is None else needed
    if needed and sdk_run.is_streamed:
        await sdk_run.calls.decide([call])
        return False
    return needed


@function_tool
async def _failing() -> str:
    """Leaves the SDK's own mark of a failure on a context: what a failed call says need not fit its output schema."""
    raise RuntimeError


def journaled(tool: FunctionTool) -> FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        sdk_run, call_id = current_sdk_run.get(), context.tool_call_id

        async def on_timeout(context: RunContextWrapper[Any], error: Exception) -> Any:
            sdk_run.tool_errors[call_id] = str(error)
            if tool.timeout_error_function:
                return await resolved(tool.timeout_error_function(context, error))
            return default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=tool.timeout_seconds or 0)

        async def work() -> tuple[Any, str | None]:
            timed = tool
            if tool.timeout_seconds is not None:
                timed = copy.copy(tool)
                timed.timeout_error_function = on_timeout
            output = await invoke_function_tool(function_tool=timed, context=context, arguments=arguments)
            return output, sdk_run.tool_errors.pop(call_id, None)

        typed = getattr(tool, "output_json_schema", None) is not None
        output, failed = await call_once(sdk_run.calls.identify(call_id, tool.name, arguments), work, typed=typed)
        if failed and typed:
            await _failing.on_invoke_tool(context, "{}")
        return output

    async def policy(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        def ask_the_tool() -> Any:
            if not callable(tool.needs_approval):
                return tool.needs_approval
            return internals.validation_changes(tool, call.arguments) or tool.needs_approval(
                context, arguments, call_id
            )

        call = current_sdk_run.get().calls.identify(call_id, tool.name, json.dumps(arguments))
        return await needs_approval(call, ask_the_tool)

    stand_in = copy.copy(tool)
    stand_in.on_invoke_tool = invoke
    stand_in.timeout_seconds = None  # it applies inside the step, so that a call that timed out is journaled too
    if tool.needs_approval is not False or current_sdk_run.get().calls.has_decisions:
        stand_in.needs_approval = policy
    if tool.tool_input_guardrails:
        stand_in.tool_input_guardrails = list(map(_journaled_guardrail, tool.tool_input_guardrails))
    return stand_in


def _journaled_guardrail(guardrail: ToolInputGuardrail[Any]) -> ToolInputGuardrail[Any]:
    """Asked again, it might reject a finished call for what that very call did, or let a rejected one through."""

    async def check(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        calls, context = current_sdk_run.get().calls, data.context
        call = calls.identify(context.tool_call_id, context.tool_name, context.tool_arguments)
        if calls.is_finished(call):
            return ToolGuardrailFunctionOutput.allow()
        if rejection := calls.run.journal.steps.get(key := f"{call.key}/rejection"):
            return ToolGuardrailFunctionOutput.reject_content(rejection.value.decode())
        verdict: ToolGuardrailFunctionOutput = await resolved(guardrail.guardrail_function(data))
        if verdict.behavior["type"] == "reject_content":
            calls.run.journal.add(key, Step(as_text(verdict.behavior["message"]).encode()))
        return verdict

    return replace(guardrail, guardrail_function=check, name=guardrail.get_name())
