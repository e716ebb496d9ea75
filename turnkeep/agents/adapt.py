"""Chooses the adapter for an agent."""

import inspect
import sys
from typing import Any

from turnkeep.agents.harness import Command, Function
from turnkeep.agents.inputs import Deps
from turnkeep.agents.protocol import Adapter
from turnkeep.core.refusals import Misconfigured


def _is_a(agent: object, module: str, name: str) -> bool:
    # Whoever made such an agent has imported its module, so this need not.
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(agent, kind)


def _is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def adapt(agent: Any, *, deps: Deps | None = None) -> Adapter:
    if deps is not None and not callable(deps):
        raise Misconfigured("deps= takes a function that builds the dependencies for a turn: deps=lambda turn: ...")
    if _is_a(agent, "pydantic_ai.agent", "AbstractAgent"):
        from turnkeep.agents.pydantic_ai.adapter import PydanticAI

        return PydanticAI(agent, deps)
    if _is_a(agent, "agents", "Agent"):
        from turnkeep.agents.openai_agents.adapter import OpenAIAgents

        return OpenAIAgents(agent, deps)
    adapter: Adapter
    if isinstance(agent, Command) or _is_a(agent, "turnkeep.agents.remote.adapter", "Remote"):
        adapter = agent
    elif _is_async(agent) or (callable(agent) and _is_async(type(agent).__call__)):
        adapter = Function(agent)
    else:
        what = "a function that is not async" if inspect.isroutine(agent) else f"a value of type {type(agent).__name__}"
        raise Misconfigured(
            "An agent is a Pydantic AI Agent, an openai-agents Agent, a Remote, a Command, "
            f"or an async function or generator that takes text. This is {what}."
        )
    if deps is not None:
        raise Misconfigured("deps= is for Pydantic AI and openai-agents agents. A harness can call current_turn().")
    return adapter
