"""The SDK's runner inside a turn. Every run passes through it: agents as tools and guardrails' agents too."""

import copy
import weakref
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, cast

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    Model,
    ModelProvider,
    RunConfig,
    RunResult,
    RunResultStreaming,
    RunState,
    Tool,
)
from agents.run import AgentRunner

from turnkeep.agents.approvals import approval, denial
from turnkeep.agents.openai_agents import local_tools, tools
from turnkeep.agents.openai_agents.mcp import Connections
from turnkeep.agents.openai_agents.model import Requests
from turnkeep.agents.run import Run, current_scope, digest


@dataclass
class Attempt:
    """What the SDK's runs within one attempt at a turn share."""

    run: Run
    provider: ModelProvider
    connections: Connections
    requests: dict[str, Requests] = field(default_factory=dict)
    """By key. The first are those of the agent that answers."""


current_attempt: ContextVar[Attempt | None] = ContextVar("turnkeep_openai_agents_attempt")


@dataclass
class _Provider(ModelProvider):
    provider: ModelProvider
    requests: Requests

    def get_model(self, model_name: str | None) -> Model:
        return self.requests.journaled(self.provider.get_model(model_name))


class _StandIns:
    """Copies of the user's agents, with journaled models and tools, made as the run comes to each."""

    def __init__(self, attempt: Attempt, requests: Requests) -> None:
        self._attempt, self._requests = attempt, requests
        self._made: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    def model(self, model: Any) -> Any:
        return self._requests.journaled(model) if isinstance(model, Model) else model

    def agent(self, agent: Agent[Any]) -> Agent[Any]:
        agent = getattr(agent, "_turnkeep_original", agent)
        if made := self._made.get(id(agent)):
            return made[1]
        stand_in = copy.copy(agent)
        self._made[id(agent)] = agent, stand_in

        async def get_all_tools(context: Any) -> list[Tool]:
            await self._attempt.connections.open(stand_in.mcp_servers)
            found = await type(agent).get_all_tools(stand_in, context)
            return list(map(self._tool, found))

        vars(stand_in).update(_turnkeep_original=agent, get_all_tools=get_all_tools, model=self.model(agent.model))
        stand_in.handoffs = [self._handoff(each) for each in agent.handoffs]
        return stand_in

    def _tool(self, tool: Tool) -> Tool:
        run = self._attempt.run
        return tools.journaled(run, tool) if isinstance(tool, FunctionTool) else local_tools.journaled(run, tool)

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(target, Agent):
            return self.agent(target)

        async def invoke(context: Any, arguments: str) -> Agent[Any]:
            return self.agent(await target.on_invoke_handoff(context, arguments))

        stand_in = copy.copy(target)
        stand_in.on_invoke_handoff = invoke
        if known := target._agent_ref and target._agent_ref():
            stand_in._agent_ref = weakref.ref(self.agent(cast(Agent[Any], known)))
        return stand_in


def _prepare(attempt: Attempt, agent: Agent[Any], given: Any, options: dict[str, Any]) -> Agent[Any]:
    """The agent to run in this one's place. `options` gets the configuration that goes with it."""
    scope, name = current_scope.get(), digest(agent.name)
    resumed = isinstance(given, RunState) and attempt.requests.get(f"{scope.key}:{name}:1")
    requests = resumed or Requests(attempt.run, scope.next_key(name), speaks=not attempt.requests)
    attempt.requests[requests.key] = requests
    stand_ins = _StandIns(attempt, requests)
    config = options.get("run_config") or {"model_provider": attempt.provider}
    config = config if isinstance(config, RunConfig) else RunConfig(**config)
    provider = config.model_provider
    options["run_config"] = replace(
        config,
        tracing_disabled=True,
        model=stand_ins.model(config.model),
        model_provider=_Provider(provider.provider if isinstance(provider, _Provider) else provider, requests),
    )
    return stand_ins.agent(agent)


async def _decided(run: Run, result: RunResult) -> RunState[Any]:
    state, asked = result.to_state(), result.interruptions
    waits = [approval(f"approval:{digest(item.call_id)}", item.name or "", item.arguments or "") for item in asked]
    for item, reply in zip(asked, await run.wait(waits), strict=True):
        if reply.approved:
            state.approve(item)
        else:
            state.reject(item, rejection_message=denial(reply))
    return state


class TurnRunner(AgentRunner):
    """Outside a turn it only passes each call on."""

    def __init__(self, runner: AgentRunner) -> None:
        self._runner = runner

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        if (attempt := current_attempt.get(None)) is None:
            return await self._runner.run(starting_agent, input, **options)
        agent = _prepare(attempt, starting_agent, input, options)
        result = await self._runner.run(agent, input, **options)
        options.pop("context", None)  # a state holds its own
        while result.interruptions:
            result = await self._runner.run(agent, await _decided(attempt.run, result), **options)
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        if attempt := current_attempt.get(None):
            starting_agent = _prepare(attempt, starting_agent, input, options)
        result = self._runner.run_streamed(starting_agent, input, **options)
        tools.streamed_runs.get([]).append(result)
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        # A sync tool's run has a loop of its own, from which the journal is out of reach.
        token = current_attempt.set(None)
        try:
            return self._runner.run_sync(starting_agent, input, **options)
        finally:
            current_attempt.reset(token)
