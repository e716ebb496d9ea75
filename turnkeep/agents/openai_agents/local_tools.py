"""The SDK's other tools that run on the worker: shells, the patch editor, computers and custom tools."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

from agents import (
    ApplyPatchOperation,
    ApplyPatchTool,
    AsyncComputer,
    Computer,
    ComputerProvider,
    ComputerTool,
    CustomTool,
    LocalShellTool,
    ShellResult,
    ShellTool,
    Tool,
)
from pydantic import TypeAdapter

from turnkeep.agents.calls import ToolCall
from turnkeep.agents.inputs import as_json, as_text
from turnkeep.agents.openai_agents import tools
from turnkeep.agents.openai_agents.runs import current_sdk_run
from turnkeep.agents.openai_agents.tools import resolved

_COMPUTER_ACTIONS = ("screenshot", "click", "double_click", "scroll", "type", "wait", "move", "keypress", "drag")


async def _once(call: ToolCall, work: Callable[[], Any]) -> Any:
    async def invoke() -> tuple[Any, str | None]:
        try:
            return await resolved(work()), None
        except Exception as error:  # the SDK tells the model and goes on, so this call too has finished
            said = str(error) or type(error).__name__
            return said, said

    output, failed = await tools.call_once(call, invoke, typed=True)
    if failed:
        raise RuntimeError(output)
    return output


def journaled(tool: Tool) -> Tool:
    original: Any = tool

    def identify(call_id: object, arguments: str) -> ToolCall:
        return current_sdk_run.get().calls.identify(call_id, tool.name, arguments)

    async def invoke(context: Any, text: str) -> Any:
        return await _once(identify(context.tool_call_id, text), partial(original.on_invoke_tool, context, text))

    async def execute(request: Any) -> Any:
        call = identify(request.data.call_id, as_json(request.data.action))
        output = await _once(call, partial(original.executor, request))
        return TypeAdapter(ShellResult).validate_python(output) if isinstance(output, dict) else output

    async def edit(operation: ApplyPatchOperation) -> Any:
        # One call may hold several operations.
        change = as_text({"type": operation.type, "path": operation.path, "diff": operation.diff})
        call = identify((getattr(operation, "call_id", None), change), change)
        return await _once(call, partial(getattr(original.editor, operation.type), operation))

    async def policy(context: Any, action: Any, call_id: str) -> bool:
        own = original.needs_approval
        call = identify(call_id, as_json(action))
        return await tools.needs_approval(call, lambda: own(context, action, call_id) if callable(own) else own)

    changes: dict[str, Any]
    if isinstance(tool, CustomTool):
        changes = {"on_invoke_tool": invoke}
    elif isinstance(tool, ShellTool | LocalShellTool) and tool.executor:
        changes = {"executor": execute}
    elif isinstance(tool, ApplyPatchTool):
        changes = {"editor": SimpleNamespace(create_file=edit, update_file=edit, delete_file=edit)}
    elif isinstance(tool, ComputerTool):
        return current_sdk_run.get().computers.setdefault(id(tool), _journaled_computer_tool(tool))
    else:
        return tool
    stand_in = copy.copy(tool)
    vars(stand_in).update(changes, **({"needs_approval": policy} if hasattr(tool, "needs_approval") else {}))
    return stand_in


def _journaled_computer_tool(tool: ComputerTool[Any]) -> ComputerTool[Any]:
    source: Any = tool.computer
    is_ready = isinstance(source, Computer | AsyncComputer)

    async def create(*, run_context: Any) -> Any:
        make = getattr(source, "create", source)
        return _JournaledComputer(await resolved(make(run_context=run_context)))

    async def dispose(*, run_context: Any, computer: Any) -> None:
        if own := getattr(source, "dispose", None):
            await resolved(own(run_context=run_context, computer=computer.real))

    computer = _JournaledComputer(source) if is_ready else ComputerProvider(create, dispose)
    return ComputerTool(computer, tool.on_safety_check)


@AsyncComputer.register
class _JournaledComputer:
    def __init__(self, real: Any) -> None:
        self.real, self._actions = real, 0

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.real, name)
        if name not in _COMPUTER_ACTIONS:
            return found

        @wraps(found)
        async def act(*args: Any, **named: Any) -> Any:
            self._actions += 1
            call = current_sdk_run.get().calls.identify(self._actions, "computer", as_json([name, *args, named]))
            return await _once(call, partial(found, *args, **named))

        return act
