"""turnkeep as a durable engine for Pydantic AI."""

from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolDenied
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.durable_exec import JSON_CODEC, BaseDurabilityCapability, DurabilityEngineSpec
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset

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


class Journal(BaseDurabilityCapability[Any]):
    engine_spec = DurabilityEngineSpec(
        engine_name="turnkeep", durable_unit_noun="step", durable_container_noun="turn", codec=JSON_CODEC
    )

    @property
    def in_durable_context(self) -> bool:
        return current_steps.get(None) is not None

    def get_durable_operation_backend(self) -> Backend:
        return _BACKEND

    def get_wrapper_model(self, model: Model) -> Model:
        return Speaking(model)

    # The base class finds toolsets by ID, for engines that call them in another process. Steps run in this one,
    # so each toolset is wrapped as the run meets it, whatever its kind and with or without an ID.

    def _bind_to_agent(self, agent: AbstractAgent[Any, Any]) -> None:
        pass

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        wrap: Any = self._build_function_toolset
        return toolset.visit_and_replace(wrap)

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
