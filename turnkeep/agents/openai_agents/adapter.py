"""Answers a turn with an openai-agents agent."""

from dataclasses import replace
from typing import Any

import msgspec
from agents import (
    Agent,
    InputGuardrailTripwireTriggered,
    ItemHelpers,
    Model,
    ModelBehaviorError,
    ModelRefusalError,
    ModelTracing,
    MultiProvider,
    OutputGuardrailTripwireTriggered,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    trace,
)

from turnkeep.agents.answer import Draft
from turnkeep.agents.calls import Calls
from turnkeep.agents.failures import TurnFailed, describe, output_rejected
from turnkeep.agents.inputs import Deps, as_json, as_text, tracked_deps
from turnkeep.agents.openai_agents.history import conversation, parts_of
from turnkeep.agents.openai_agents.mcp import Connections
from turnkeep.agents.openai_agents.model import respond, text_of
from turnkeep.agents.openai_agents.runner import run_agent
from turnkeep.agents.openai_agents.runs import SdkRun
from turnkeep.agents.openai_agents.specialists import answering, specialist_of
from turnkeep.agents.openai_agents.stand_ins import StandIns, accept_after_guardrails, original
from turnkeep.agents.protocol import SideRequest
from turnkeep.agents.providers.quirks import Quirks
from turnkeep.agents.replies import ModelRequest, Replies
from turnkeep.agents.run import Run
from turnkeep.core.catalog import AgentKind
from turnkeep.core.text import CUT_MARK


class OpenAIAgents:
    kind: AgentKind = "openai_agents"

    def __init__(self, agent: Agent[Any], deps: Deps | None) -> None:
        self._agent, self._deps = agent, deps
        self.name = agent.name
        self._provider, self._quirks = MultiProvider(), Quirks()

    async def answer(self, run: Run) -> None:
        stand_in = StandIns().agent(answering(self._agent, run.memory.specialist, run.context.agent))
        accept_after_guardrails(stand_in, run)
        options = {"context": await tracked_deps(self._deps, run), "run_config": {"model_provider": self._provider}}
        sdk_run = SdkRun(Calls(Replies(run)), Connections(), self._quirks)
        try:
            with trace("turn", disabled=True):
                # The turn has its own limit on requests.
                result = await run_agent(sdk_run, stand_in, conversation(run), max_turns=None, **options)
        except (InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered) as tripped:
            raise _stopped_by(tripped.guardrail_result.guardrail) from tripped
        except (ToolInputGuardrailTripwireTriggered, ToolOutputGuardrailTripwireTriggered) as tripped:
            raise _stopped_by(tripped.guardrail) from tripped
        except ModelBehaviorError as error:
            if "JSON" in str(error):
                raise output_rejected(error) from error
            raise
        except ModelRefusalError as error:
            raise TurnFailed("provider_refused", "The model refused to answer.", describe(error)) from error
        shown = _show_output(run, result.final_output)
        items = result.to_input_list()[len(ItemHelpers.input_to_new_input_list(result.input)) :]
        run.parts = parts_of(items, run.files, sdk_run.failed_calls, shown)
        specialist = specialist_of(self._agent, original(result.last_agent), run.context.agent)
        run.memory = msgspec.structs.replace(run.memory, specialist=specialist)

    async def complete(self, side: SideRequest, request: ModelRequest) -> str:
        chosen, own = self._agent.model, self._agent.model_settings
        model = chosen if isinstance(chosen, Model) else self._provider.get_model(chosen)
        extras = {**dict(own.extra_body or {}), **(own.extra_args or {})}  # type: ignore[call-overload]
        limit = side.token_limit(own.max_tokens, extras, own.reasoning and "reasoning")
        has_limit = any(name.startswith("max_") and name.endswith("_tokens") for name in extras)
        settings = replace(
            own, max_tokens=own.max_tokens if has_limit else limit, tool_choice=None, parallel_tool_calls=None
        )
        arguments: dict[str, Any] = {
            "system_instructions": side.instructions,
            "input": side.prompt,
            "model_settings": settings,
            "tools": [],
            "handoffs": [],
            "tracing": ModelTracing.DISABLED,
        } | dict.fromkeys(("output_schema", "previous_response_id", "conversation_id", "prompt"))
        output = (await respond(model, arguments, request, self._quirks)).output
        request.has_calls = any(item.type.endswith("_call") for item in output)
        return as_text(text_of(output))


def _show_output(run: Run, output: Any) -> str | None:
    """Make the output the answer. Returns it, if that is not just what the model last wrote."""
    draft = run.answer.draft
    if not isinstance(output, str | None):
        run.output_type = type(output).__name__
        run.answer.replace(Draft(as_json(output), draft.reasoning))
        return run.answer.text
    if output and not draft.text.endswith(as_text(output)) and not draft.text.endswith(CUT_MARK):  # a tool's result
        run.answer.replace(draft.followed_by(output))
        return as_text(output)
    return None


def _stopped_by(guardrail: Any) -> TurnFailed:
    return TurnFailed("guardrail", f"The guardrail {guardrail.get_name()} stopped the turn.")
