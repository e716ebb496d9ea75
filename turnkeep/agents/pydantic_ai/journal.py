"""turnkeep as a durable engine for Pydantic AI."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolDenied
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec import JSON_CODEC, BaseDurabilityCapability, DurabilityEngineSpec
from pydantic_ai.exceptions import ToolFailed, UserError
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from turnkeep.agents.approvals import approval, denial
from turnkeep.agents.inputs import as_text
from turnkeep.agents.pydantic_ai.model import Speaking
from turnkeep.agents.pydantic_ai.steps import Backend, current_steps, step_key
from turnkeep.core import limits
from turnkeep.core.journal import Details, Wait

_BACKEND = Backend()


def _wait_for(ctx: RunContext[Any], requests: DeferredToolRequests, call: ToolCallPart) -> Wait:
    key = step_key("deferred", ctx, call.tool_call_id, call.tool_name)
    kind, metadata = requests.kind(call.tool_call_id), requests.metadata.get(call.tool_call_id, {})
    arguments = call.args if isinstance(call.args, str) else as_text(call.args or {})
    if kind == "approval":
        return approval(key, call.tool_name, arguments)
    if kind == "question":
        given = {**call.args_as_dict(), **metadata}
        choices = tuple(map(as_text, given.get("choices") or ()))
        return Wait(
            key, "question", details=Details(question=as_text(given.get("question", arguments)), choices=choices)
        )
    return Wait(key, "event", limits.name("event name", metadata.get("event", call.tool_name)))


@dataclass
class _JournaledTools(WrapperToolset[Any]):
    durable: Callable[[Any], AbstractToolset[Any]]

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        # Made for each call, because a toolset may put another in its place for a run or a step.
        return await self.durable(self.wrapped).call_tool(name, tool_args, ctx, tool)


class Journal(BaseDurabilityCapability[Any]):
    engine_spec = DurabilityEngineSpec(
        engine_name="turnkeep", durable_unit_noun="step", durable_container_noun="turn", codec=JSON_CODEC
    )
    _bound: tuple[object, AbstractCapability[Any]] | None = None

    @property
    def in_durable_context(self) -> bool:
        return current_steps.get(None) is not None

    def get_durable_operation_backend(self) -> Backend:
        return _BACKEND

    def get_wrapper_model(self, model: Model) -> Model:
        return Speaking(model)

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> AbstractCapability[Any]:
        # Each run asks, and binding inspects every capability.
        if self._bound is None or self._bound[0] is not agent.model:
            self._bound = agent.model, super().for_agent(agent)
        return self._bound[1]

    # The base class wants toolsets and models registered by ID beforehand, for engines whose steps run in another
    # process. These run in the turn's own, so the overrides below take each as it comes: an agent needs no change.

    def _bind_to_agent(self, agent: AbstractAgent[Any, Any]) -> None:
        pass

    def _validate_runtime_capabilities(self, ctx: RunContext[Any], capabilities: object) -> None:
        pass

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return toolset.visit_and_replace(lambda leaf: _JournaledTools(leaf, self._build_function_toolset))

    @property
    def _registered_models(self) -> dict[str, Model]:
        steps = current_steps.get(None)
        return super()._registered_models | (steps.models if steps else {})

    def _find_model_id(self, model: Model) -> str | None:
        try:
            return super()._find_model_id(model)
        except UserError:
            current_steps.get().models[model_id := f"model-{id(model)}"] = model
            return model_id

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        calls = [*requests.approvals, *requests.calls]
        replies = await current_steps.get().run.wait([_wait_for(ctx, requests, call) for call in calls])
        approvals: dict[str, Any] = {}
        results: dict[str, Any] = {}
        for call, reply in zip(calls, replies, strict=True):
            if requests.kind(call.tool_call_id) == "approval":
                approvals[call.tool_call_id] = reply.approved or ToolDenied(denial(reply))
            else:
                results[call.tool_call_id] = reply.text if reply.approved else ToolFailed(denial(reply))
        return requests.build_results(approvals=approvals, calls=results)
