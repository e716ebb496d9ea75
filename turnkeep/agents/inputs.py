"""What an agent is handed for a turn."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from pydantic_core import to_jsonable_python

from turnkeep.agents.replies import OWN_RUN
from turnkeep.agents.run import Run, TurnContext
from turnkeep.core import prompts
from turnkeep.core.text import clean

Deps = Callable[[TurnContext], Any]


async def build_deps(deps: Deps | None, context: TurnContext) -> Any:
    built = deps(context) if deps else context.state
    return await built if inspect.isawaitable(built) else built


async def tracked_deps(deps: Deps | None, run: Run) -> Any:
    """The dependencies for an attempt. What its tools change in them, and in the chat's state, is journaled."""

    async def another_state() -> Any:
        return run.state_type.load(run.memory) if run.state_type else None

    async def build_again() -> Any:
        return await build_deps(deps, replace(run.context, state=await another_state()))

    built = await build_deps(deps, run.context)
    package = (getattr(deps, "__module__", None) or "").partition(".")[0]
    run.deps.watch(OWN_RUN, built, build_again, package)
    run.deps.watch("state", run.context.state, another_state)
    return built


def with_transcript(run: Run) -> Any:
    """The input, with the earlier turns ahead of its message."""
    if run.input == run.message:
        return prompts.transcript(run.window, run.message)
    if run.input == {"message": run.message}:
        return {"message": prompts.transcript(run.window, run.message)}
    return run.input


def as_text(value: Any) -> str:
    """Text as it is and anything else as JSON, safe to encode."""
    return clean(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def as_data(value: Any) -> Any:
    """Any object as what JSON can hold."""
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


def as_json(value: Any) -> str:
    """Any object, such as a structured output, as JSON."""
    return clean(json.dumps(as_data(value), ensure_ascii=False))
