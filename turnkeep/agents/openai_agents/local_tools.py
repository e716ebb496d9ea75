"""The SDK's other tools that run on the worker: shells, the patch editor and custom tools."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from agents import ApplyPatchOperation, ApplyPatchTool, CustomTool, LocalShellTool, ShellResult, ShellTool, Tool
from pydantic import TypeAdapter

from turnkeep.agents.inputs import as_json, as_text
from turnkeep.agents.openai_agents.tools import step
from turnkeep.agents.run import Run


async def _once(run: Run, call_id: object, name: str, arguments: str, work: Callable[[], Any]) -> Any:
    async def call() -> tuple[Any, bool]:
        try:
            output = work()
            return await output if inspect.isawaitable(output) else output, False
        except Exception as error:  # the SDK tells the model and goes on, so this call too has finished
            return str(error) or type(error).__name__, True

    output, failed = await step(run, call_id, name, arguments, call, typed=True)
    if failed:
        raise RuntimeError(output)
    return output


def journaled(run: Run, tool: Tool) -> Tool:
    original: Any = tool

    async def invoke(context: Any, text: str) -> Any:
        return await _once(run, context.tool_call_id, tool.name, text, partial(original.on_invoke_tool, context, text))

    async def execute(request: Any) -> Any:
        work = partial(original.executor, request)
        output = await _once(run, request.data.call_id, tool.name, as_json(request.data.action), work)
        return TypeAdapter(ShellResult).validate_python(output) if isinstance(output, dict) else output

    async def edit(operation: ApplyPatchOperation) -> Any:
        change = as_text({"type": operation.type, "path": operation.path, "diff": operation.diff})
        work = partial(getattr(original.editor, operation.type), operation)
        return await _once(run, (operation.call_id, change), tool.name, change, work)

    changes: dict[str, Any]
    if isinstance(tool, CustomTool):
        changes = {"on_invoke_tool": invoke}
    elif isinstance(tool, ShellTool | LocalShellTool) and tool.executor:
        changes = {"executor": execute}
    elif isinstance(tool, ApplyPatchTool):
        changes = {"editor": SimpleNamespace(create_file=edit, update_file=edit, delete_file=edit)}
    else:
        return tool
    stand_in = copy.copy(tool)
    vars(stand_in).update(changes)
    return stand_in
