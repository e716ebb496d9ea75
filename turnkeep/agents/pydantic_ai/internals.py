"""The things that Pydantic AI has no public hook for. Each looks before it leaps, so a newer release still runs."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import wraps
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability, Hooks

ForRun = Callable[[Agent[Any, Any], dict[str, Any]], Sequence[AbstractCapability[Any]]]


def add_to_every_run(capabilities_for: ForRun) -> None:
    """A tool may run any agent, one that it has just made too, and nothing public is told of that.

    Without this, a nested agent would be a plain part of its tool, and would start over whenever that does.
    """
    plain = Agent.iter
    if hasattr(plain, "turnkeep") or "capabilities" not in inspect.signature(plain).parameters:
        return

    @wraps(plain)
    def iter_in_turn(agent: Agent[Any, Any], *args: Any, **options: Any) -> Any:
        if added := capabilities_for(agent, dict(zip(["user_prompt"], args, strict=False)) | options):
            options["capabilities"] = [*(options.get("capabilities") or ()), *added]
        return plain(agent, *args, **options)

    vars(iter_in_turn)["turnkeep"] = True
    Agent.iter = iter_in_turn  # type: ignore[method-assign, assignment]


def has_output_validators(agent: object) -> bool:
    """If that cannot be told, it is safer to say yes."""
    return bool(getattr(getattr(agent, "wrapped", agent), "_output_validators", True))


def has_any_hook(capability: AbstractCapability[Any], names: Collection[str]) -> bool:
    """`Hooks` has a method for every hook, whichever it was given. If that cannot be told, it has them all."""
    if isinstance(capability, Hooks):
        return any(name in getattr(capability, "_registry", names) for name in names)
    is_the_sdks = type(capability).__module__.startswith("pydantic_ai.")
    return not is_the_sdks and any(getattr(type(capability), n) is not getattr(AbstractCapability, n) for n in names)
