"""Answers a turn with a Pydantic AI agent."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pydantic_ai
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models import ModelRequestParameters, infer_model

from turnkeep.agents.inputs import Deps, as_json, as_text, build_deps
from turnkeep.agents.pydantic_ai.journal import Journal
from turnkeep.agents.pydantic_ai.model import respond, usage_of
from turnkeep.agents.pydantic_ai.steps import Steps, current_steps
from turnkeep.agents.run import Run
from turnkeep.core import prompts
from turnkeep.core.catalog import AgentKind
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.usage import Usage

pydantic_ai.BANNER_ENABLED = False  # its version check goes with it

# In the SDK's own threads, a stop would wait until a sync tool had returned.
_SYNC_TOOLS = ThreadPoolExecutor(64, "turnkeep-tool")


def _conversation(run: Run) -> tuple[list[ModelMessage], str]:
    """The history and the prompt. The notes join the first message, since strict models want roles to alternate."""
    said = [*(pair.message for pair in run.window.pairs), as_text(run.input)]
    if notes := prompts.notes(run.window):
        said[0] = f"{notes}\n\n{said[0]}"
    history: list[ModelMessage] = []
    for message, pair in zip(said, run.window.pairs, strict=False):
        history += ModelRequest([UserPromptPart(message)]), ModelResponse([TextPart(pair.answer)])
    return history, said[-1]


class PydanticAI:
    kind: AgentKind = "pydantic_ai"

    def __init__(self, agent: AbstractAgent[Any, Any], deps: Deps | None) -> None:
        self._agent, self._deps = agent, deps
        self.name = agent.name
        self._journal = Journal(name="agent")
        if engine := BaseDurabilityCapability.from_agent(agent):
            raise Misconfigured(f"turnkeep makes the agent durable itself. Remove its {type(engine).__name__}.")
        try:
            Journal(name="agent").for_agent(agent)
        except pydantic_ai.UserError as error:
            raise Misconfigured(str(error)) from None

    async def answer(self, run: Run) -> None:
        history, prompt = _conversation(run)
        deps = await build_deps(self._deps, run)
        if history:  # an agent takes a history to hold its system prompt already
            system = await self._agent.system_prompt_parts(deps=deps, message_history=history, prompt=prompt)
            history[0] = ModelRequest([*system, *history[0].parts])
        steps = Steps(run)
        token = current_steps.set(steps)
        try:
            with self._agent.using_thread_executor(_SYNC_TOOLS):
                result = await self._agent.run(
                    prompt, message_history=history, deps=deps, capabilities=[self._journal], infer_name=False
                )
        finally:
            current_steps.reset(token)
        if not isinstance(result.output, str | None):
            run.rewrite(as_json(result.output))
        elif result.output:  # a hook, a validator or an output function may have changed the last reply
            whole = result.response.text or ""
            # The output leaves out what was said before a provider's own tool ran.
            untouched = result.response.native_tool_calls and whole.endswith(result.output)
            run.rewrite(steps.before_reply, whole if untouched else result.output)

    async def complete(self, instructions: str, prompt: str, max_tokens: int) -> tuple[str, Usage] | None:
        if self._agent.model is None:
            return None
        model = infer_model(self._agent.model)
        messages = model.prepare_messages([ModelRequest([UserPromptPart(prompt)], instructions=instructions)])
        parameters = ModelRequestParameters(instruction_parts=[InstructionPart(instructions)])
        response = await respond(model, messages, {"max_tokens": max_tokens}, parameters)
        return as_text(response.text or ""), usage_of(response)
