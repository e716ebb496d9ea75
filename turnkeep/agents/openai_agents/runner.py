"""Runs an agent as part of a turn, through its approvals. Agents as tools and guardrails' agents come here too."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from dataclasses import replace
from typing import Any

from agents import Agent, RunConfig, RunContextWrapper, Runner, RunResult, RunResultStreaming, RunState

from turnkeep.agents.calls import Calls, denial
from turnkeep.agents.failures import describe
from turnkeep.agents.inputs import as_json
from turnkeep.agents.openai_agents import internals
from turnkeep.agents.openai_agents.mcp import Connections
from turnkeep.agents.openai_agents.runs import SdkRun, current_sdk_run
from turnkeep.agents.openai_agents.stand_ins import JournaledProvider, StandIns, journaled_model, original
from turnkeep.agents.providers.quirks import Quirks
from turnkeep.agents.replies import Replies
from turnkeep.agents.run import Run, current_run

_NESTED_QUIRKS = Quirks()
_prepared: ContextVar[Agent[Any] | None] = ContextVar("turnkeep_prepared_agent", default=None)


def _configured(given: RunConfig | dict[str, Any] | None) -> RunConfig:
    config = given if isinstance(given, RunConfig) else RunConfig(**given or {})
    formatter = original(config.tool_error_formatter)

    async def note_error(details: Any) -> str | None:
        if error := getattr(details, "error", None):
            current_sdk_run.get().tool_errors[details.call_id] = describe(error)
        message = formatter(details) if formatter else None
        return await message if inspect.isawaitable(message) else message

    vars(note_error)["turnkeep_original"] = formatter
    return replace(
        config,
        tracing_disabled=True,
        model=journaled_model(config.model),
        model_provider=JournaledProvider(original(config.model_provider)),
        tool_error_formatter=note_error,
    )


async def run_agent(sdk_run: SdkRun, stand_in: Agent[Any], given: Any, **options: Any) -> RunResult:
    options["run_config"] = _configured(options.get("run_config"))
    token = current_sdk_run.set(sdk_run)
    try:
        while True:
            _prepared.set(stand_in)
            result = await Runner.run(stand_in, given, **options)
            if not result.interruptions:
                return result
            given = await _decided(sdk_run.calls, result)
            options.pop("context", None)  # a state holds its own
    finally:
        _prepared.set(None)
        current_sdk_run.reset(token)
        await sdk_run.connections.release()


async def _decided(calls: Calls, result: RunResult) -> RunState[Any]:
    state, asked = result.to_state(), result.interruptions
    approvals = [calls.identify(item.call_id, item.name or "", item.arguments or "") for item in asked]
    for item, reply in zip(asked, await calls.decide(approvals), strict=True):
        if reply.approved:
            state.approve(item)
        else:
            state.reject(item, rejection_message=denial(reply))
    return state


def _nested(run: Run, agent: Agent[Any], given: Any, options: dict[str, Any], *, is_streamed: bool) -> SdkRun:
    instructions = agent.instructions if isinstance(agent.instructions, str) else ""
    replies = Replies.nested(run, "" if isinstance(given, RunState) else as_json(given), instructions)
    context = options.get("context")
    run.deps.watch(replies.key, context.context if isinstance(context, RunContextWrapper) else context)
    outer = current_sdk_run.get(None)  # nothing tells when a streamed run is over, so its connections are the outer's
    connections = outer.connections if outer and is_streamed else Connections()
    return SdkRun(Calls(replies), connections, _NESTED_QUIRKS, is_streamed)


class _NestedRunner:
    """Outside a turn it only passes each call on."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runner, name)

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        is_prepared = _prepared.get() is starting_agent
        _prepared.set(None)
        if is_prepared or (run := current_run()) is None:
            result: RunResult = await self._runner.run(starting_agent, input, **options)
            return result
        sdk_run = _nested(run, starting_agent, input, options, is_streamed=False)
        result = await run_agent(sdk_run, StandIns().agent(starting_agent), input, **options)
        sdk_run.calls.replies.note_done()
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        start: Callable[..., RunResultStreaming] = self._runner.run_streamed
        if (run := current_run()) is None:
            return start(starting_agent, input, **options)
        context = copy_context()  # the run's task inherits it
        context.run(current_sdk_run.set, _nested(run, starting_agent, input, options, is_streamed=True))
        options["run_config"] = _configured(options.get("run_config"))
        return context.run(start, StandIns().agent(starting_agent), input, **options)


def journal_nested_runs() -> None:
    internals.wrap_default_runner(_NestedRunner)
