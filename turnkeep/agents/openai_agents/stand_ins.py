"""Copies of the user's agents whose models, tools and handoffs are journaled. The originals stay as they are."""

import copy
import inspect
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from agents import (
    Agent,
    FunctionTool,
    GuardrailFunctionOutput,
    Handoff,
    InputGuardrail,
    Model,
    ModelProvider,
    ModelResponse,
    Tool,
)
from openai.types.responses import Response, ResponseCompletedEvent

from turnkeep.agents.calls import ToolOutcome
from turnkeep.agents.openai_agents import internals, local_tools, tools
from turnkeep.agents.openai_agents.runs import current_sdk_run
from turnkeep.agents.run import Run

Value = TypeVar("Value")

_POSITIONAL = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")


def original(value: Value) -> Value:
    """A guardrail is handed a stand-in, and may run it or a clone of it."""
    return getattr(value, "turnkeep_original", value)


def journaled_model(model: Any) -> Any:
    if not isinstance(model := original(model), Model):
        return model

    async def get_response(*args: Any, **named: Any) -> ModelResponse:
        return await current_sdk_run.get().next_reply(model, dict(zip(_POSITIONAL, args, strict=False), **named))

    async def stream_response(*args: Any, **named: Any) -> AsyncIterator[ResponseCompletedEvent]:
        reply = await get_response(*args, **named)
        response = Response.model_construct(id=reply.response_id or "", output=reply.output, usage=reply.usage)
        yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)

    # A copy keeps the class, from which the SDK learns the model's defaults and how to retry.
    stand_in = copy.copy(model)
    vars(stand_in).update(get_response=get_response, stream_response=stream_response, turnkeep_original=model)
    return stand_in


@dataclass
class JournaledProvider(ModelProvider):
    turnkeep_original: ModelProvider

    def get_model(self, model_name: str | None) -> Model:
        model: Model = journaled_model(self.turnkeep_original.get_model(model_name))
        return model


class StandIns:
    """Makes them as a run comes to each agent."""

    def __init__(self) -> None:
        self._made: dict[int, Agent[Any]] = {}

    def agent(self, agent: Agent[Any]) -> Agent[Any]:
        agent = original(agent)
        if made := self._made.get(id(agent)):
            return made
        stand_in = self._made[id(agent)] = copy.copy(agent)

        async def get_all_tools(context: Any) -> list[Tool]:
            sdk_run = current_sdk_run.get()
            if sdk_run.calls.replies.speaks:  # the SDK asks for the tools ahead of each request
                is_checked = bool(agent.output_guardrails) or agent.output_type not in (None, str)
                sdk_run.calls.run.expect_reply(may_be_rejected=is_checked)
            await sdk_run.connections.open(stand_in.mcp_servers)
            found = await type(agent).get_all_tools(stand_in, context)
            return [tools.journaled(t) if isinstance(t, FunctionTool) else local_tools.journaled(t) for t in found]

        vars(stand_in).update(turnkeep_original=agent, get_all_tools=get_all_tools, model=journaled_model(agent.model))
        stand_in.handoffs = [self._handoff(each) for each in agent.handoffs]
        return stand_in

    def _handoff(self, handoff: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(handoff, Agent):
            return self.agent(handoff)

        async def invoke(context: Any, arguments: str) -> Agent[Any]:
            """Its callback may act and change the context, as a tool does."""
            reached: list[Agent[Any]] = []

            async def work() -> ToolOutcome:
                reached.append(await handoff.on_invoke_handoff(context, arguments))
                return ToolOutcome(b"", "")

            if target := internals.target_of(handoff):
                calls = current_sdk_run.get().calls
                await calls.call(calls.identify("handoff", "handoff", arguments), work, logged=False)
            else:
                await work()
            return self.agent(reached[0] if reached or not target else target)

        stand_in = copy.copy(handoff)
        stand_in.on_invoke_handoff = invoke
        return stand_in


def accept_after_guardrails(agent: Agent[Any], run: Run) -> None:
    """They run beside the first request, so until all have passed, the message may still be blocked."""
    pending = list(agent.input_guardrails)

    def counted(guardrail: InputGuardrail[Any]) -> InputGuardrail[Any]:
        async def check(*args: Any) -> GuardrailFunctionOutput:
            verdict = guardrail.guardrail_function(*args)
            output: GuardrailFunctionOutput = await verdict if inspect.isawaitable(verdict) else verdict
            if not output.tripwire_triggered and guardrail in pending:
                pending.remove(guardrail)
                if not pending:
                    run.accept_message(run.message)
            return output

        return replace(guardrail, guardrail_function=check, name=guardrail.get_name())

    agent.input_guardrails = list(map(counted, agent.input_guardrails))
    if not pending:
        run.accept_message(run.message)
