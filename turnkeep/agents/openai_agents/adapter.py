"""Answers a turn with an openai-agents agent."""

from typing import Any

from agents import (
    Agent,
    InputGuardrailTripwireTriggered,
    Model,
    ModelSettings,
    ModelTracing,
    MultiProvider,
    OutputGuardrailTripwireTriggered,
    Runner,
    trace,
)
from agents.run import get_default_agent_runner, set_default_agent_runner

from turnkeep.agents.answer import TurnFailed
from turnkeep.agents.inputs import Deps, as_json, as_text, build_deps, with_transcript
from turnkeep.agents.openai_agents.mcp import Connections
from turnkeep.agents.openai_agents.model import reply_of, text_of, unstored, usage_of
from turnkeep.agents.openai_agents.runner import Attempt, TurnRunner, current_attempt
from turnkeep.agents.run import Run
from turnkeep.core.catalog import AgentKind
from turnkeep.core.usage import Usage

MAX_REQUESTS = 50
"""As in Pydantic AI. The SDK's own 10 is meant to be raised by whoever runs the agent."""


class OpenAIAgents:
    kind: AgentKind = "openai_agents"

    def __init__(self, agent: Agent[Any], deps: Deps | None) -> None:
        self._agent, self._deps = agent, deps
        self.name = agent.name
        self._provider = MultiProvider()

    async def answer(self, run: Run) -> None:
        if not isinstance(runner := get_default_agent_runner(), TurnRunner):
            set_default_agent_runner(TurnRunner(runner))
        deps = await build_deps(self._deps, run)
        attempt = Attempt(run, self._provider, Connections())
        token = current_attempt.set(attempt)
        try:
            with trace("turn", disabled=True):
                given = as_text(with_transcript(run))
                result = await Runner.run(self._agent, given, context=deps, max_turns=MAX_REQUESTS)
        except (InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered) as tripped:
            run.rewrite("")
            raise TurnFailed(
                f"The guardrail {tripped.guardrail_result.guardrail.get_name()} stopped the turn."
            ) from None
        finally:
            current_attempt.reset(token)
            await attempt.connections.release()
        output = result.final_output
        if not isinstance(output, str | None):
            run.rewrite(as_json(output))
        elif output and not run.text.endswith(output):  # a tool's result is the answer
            run.rewrite(run.text, output)

    async def complete(self, instructions: str, prompt: str, max_tokens: int) -> tuple[str, Usage]:
        chosen, own = self._agent.model, self._agent.model_settings
        model = chosen if isinstance(chosen, Model) else self._provider.get_model(chosen)
        settings = ModelSettings(
            max_tokens=max_tokens, reasoning=own.reasoning, extra_headers=own.extra_headers, extra_query=own.extra_query
        )
        request: dict[str, Any] = {
            "system_instructions": instructions,
            "input": prompt,
            "model_settings": unstored(settings),
            "tools": [],
            "handoffs": [],
            "tracing": ModelTracing.DISABLED,
        } | dict.fromkeys(("output_schema", "previous_response_id", "conversation_id", "prompt"))
        output, usage = await reply_of(model, request, None)
        return as_text(text_of(output)), usage_of(model, usage)
