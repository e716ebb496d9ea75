"""The things that openai-agents has no public hook for. Each looks before it leaps, so a newer release still runs."""

import copy
from collections.abc import Callable
from typing import Any

import agents.run
from agents import Agent, FunctionTool, Handoff, Model


def wrap_default_runner(wrapper: type) -> None:
    """A tool or a guardrail may run any agent, and nothing public is told of that.

    Without this, a nested agent would be a plain part of its tool, and would start over whenever that does.
    """
    get, put = (getattr(agents.run, f"{verb}_default_agent_runner", None) for verb in ("get", "set"))
    if get and put and not isinstance(runner := get(), wrapper):
        put(wrapper(runner))


def client_of(model: Model) -> Any:
    """An OpenAI model's client, or None. It tells whose server the model uses, and how a reply ended."""
    return getattr(model, "_client", None)


def with_client(model: Model, client: Any) -> Model:
    stand_in = copy.copy(model)
    vars(stand_in)["_client"] = client
    return stand_in


def target_of(handoff: Handoff[Any, Any]) -> Agent[Any] | None:
    """Where a handoff leads. Without it, a replay has to run the handoff's callback again to learn that."""
    reference: Callable[[], Any] | None = getattr(handoff, "_agent_ref", None)
    target = reference() if reference else None
    return target if isinstance(target, Agent) else None


def validation_changes(tool: FunctionTool, arguments: str) -> bool:
    """The SDK asks for approval whatever a policy says, if the tool would get other arguments than the policy saw."""
    prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
    return not getattr(prepare(arguments, tool.name) if prepare else None, "unchanged", True)
