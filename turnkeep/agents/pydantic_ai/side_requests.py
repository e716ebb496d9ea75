"""A title or a summary, asked for through the agent itself, so that its settings, hooks and fallbacks all apply."""

from dataclasses import dataclass
from typing import Any, cast

from pydantic_ai import RunContext
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.settings import ModelSettings

from turnkeep.agents import replies
from turnkeep.agents.inputs import as_text
from turnkeep.agents.protocol import SideRequest
from turnkeep.agents.providers.quirks import Quirks
from turnkeep.agents.pydantic_ai.model import respond

_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")


class _Answered(BaseException):
    """Ends the run at its first request, past any hook that recovers from errors."""


@dataclass
class Diverting(AbstractCapability[Any]):
    """Once the agent's hooks have had the prompt, sends it with other instructions and no tools."""

    side: SideRequest
    request: replies.ModelRequest
    quirks: Quirks
    outcome: ModelResponse | Exception | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        model, instructions = request_context.model, self.side.instructions
        prompts = [part for part in request_context.messages[-1].parts if isinstance(part, UserPromptPart)]
        messages: list[ModelMessage] = [ModelRequest(prompts, instructions=instructions)]
        parameters = ModelRequestParameters(instruction_parts=[InstructionPart(instructions)])
        settings = self._settings(model, request_context.model_settings)
        try:
            prepared = model.prepare_messages(messages)
            self.outcome = await respond(model, prepared, settings, parameters, self.request, self.quirks)
        except Exception as error:
            self.outcome = error
        raise _Answered

    def _settings(self, model: Model, chosen: ModelSettings | None) -> ModelSettings:
        settings: dict[str, Any] = {name: value for name, value in (chosen or {}).items() if name not in _ABOUT_TOOLS}
        models = model.models if isinstance(model, FallbackModel) else [model]
        merged = [{**(each.settings or {}), **settings} for each in models]
        limits = [self.side.token_limit(each.get("max_tokens"), each) for each in merged]
        return cast(ModelSettings, settings | ({} if None in limits else {"max_tokens": min(filter(None, limits))}))


async def complete(agent: AbstractAgent[Any, Any], deps: Any, diverting: Diverting) -> str:
    try:
        with agent.override(tools=[], toolsets=[], instructions=diverting.side.instructions):
            await agent.run(diverting.side.prompt, deps=deps, capabilities=[diverting], infer_name=False)
    except* _Answered:
        pass
    if isinstance(diverting.outcome, Exception):
        raise diverting.outcome
    return as_text((diverting.outcome.text if diverting.outcome else None) or "")
