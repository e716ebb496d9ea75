"""Answers a turn with a Pydantic AI agent."""

from typing import Any

import pydantic_ai
from pydantic_ai import AgentRunResult, BinaryContent, DeferredToolRequests
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.exceptions import ContentFilterError, UnexpectedModelBehavior
from pydantic_ai.messages import ModelRequest
from pydantic_ai.usage import UsageLimits

from turnkeep.agents import replies
from turnkeep.agents.answer import Draft
from turnkeep.agents.calls import Calls
from turnkeep.agents.failures import TurnFailed, describe, output_rejected
from turnkeep.agents.inputs import Deps, as_json, as_text, build_deps, tracked_deps
from turnkeep.agents.protocol import SideRequest
from turnkeep.agents.providers.quirks import Quirks
from turnkeep.agents.pydantic_ai import internals, side_requests
from turnkeep.agents.pydantic_ai.capabilities import Journaling, capabilities_for
from turnkeep.agents.pydantic_ai.history import conversation, parts_of
from turnkeep.agents.replies import Replies
from turnkeep.agents.run import Run, current_run
from turnkeep.agents.threads import ToolThreads
from turnkeep.core.catalog import AgentKind
from turnkeep.core.refusals import Misconfigured

pydantic_ai.BANNER_ENABLED = False  # its version check goes with it

# In the SDK's own threads, a stop would wait until a sync tool had returned.
_SYNC_TOOLS = ToolThreads()
_NESTED_QUIRKS = Quirks()
_JUDGING_HOOKS = (
    *("after_model_request", "wrap_model_request", "after_run"),
    *(f"{when}_output_{what}" for when in ("before", "after", "wrap") for what in ("validate", "process")),
)


def journal_nested_runs() -> None:
    internals.add_to_every_run(_for_nested_run)


def _for_nested_run(agent: AbstractAgent[Any, Any], options: dict[str, Any]) -> list[AbstractCapability[Any]]:
    is_own = any(isinstance(each, Journaling | side_requests.Diverting) for each in options.get("capabilities") or ())
    if is_own or (run := current_run()) is None:
        return []
    outputs = options.get("output_type") or agent.output_type
    decides = DeferredToolRequests not in _output_types(outputs)
    calls = Calls(Replies.nested(run, as_json(options.get("user_prompt"))))
    return capabilities_for(Journaling(calls, _NESTED_QUIRKS, decides))


def _output_types(spec: Any) -> list[Any]:
    inner = spec if isinstance(spec, list | tuple) else getattr(spec, "__args__", None)
    return [spec] if inner is None else [kind for each in inner for kind in _output_types(each)]


def _capabilities_of(agent: AbstractAgent[Any, Any]) -> list[AbstractCapability[Any]]:
    found: list[AbstractCapability[Any]] = []
    agent.root_capability.apply(found.append)
    return found


class PydanticAI:
    kind: AgentKind = "pydantic_ai"

    def __init__(self, agent: AbstractAgent[Any, Any], deps: Deps | None) -> None:
        self._agent, self._deps, self._quirks = agent, deps, Quirks()
        self.name = agent.name
        if engine := BaseDurabilityCapability.from_agent(agent):
            raise Misconfigured(f"turnkeep makes the agent durable itself. Remove its {type(engine).__name__}.")
        if agent.model is None and not any(each.get_model() for each in _capabilities_of(agent)):
            raise Misconfigured("The agent has no model. Give it one: Agent(model, ...).")

    def _may_reject(self) -> bool:
        agent = self._agent
        is_plain_text = all(
            kind in (str, DeferredToolRequests, type(None)) for kind in _output_types(agent.output_type)
        )
        is_judged = any(internals.has_any_hook(each, _JUDGING_HOOKS) for each in _capabilities_of(agent))
        return not is_plain_text or is_judged or internals.has_output_validators(agent)

    async def answer(self, run: Run) -> None:
        history, prompt = conversation(run)
        deps = await tracked_deps(self._deps, run)
        if history:  # an agent takes a history to hold its system prompt already
            system = await self._agent.system_prompt_parts(deps=deps, message_history=history, prompt=prompt)
            history[0] = ModelRequest([*system, *history[0].parts])
        journaling = Journaling(Calls(Replies(run)), self._quirks)
        run.expect_reply(may_be_rejected=self._may_reject())
        try:
            with self._agent.using_thread_executor(_SYNC_TOOLS):
                result = await self._agent.run(
                    prompt,
                    message_history=history,
                    deps=deps,
                    conversation_id=run.context.chat_id,
                    capabilities=capabilities_for(journaling),
                    usage_limits=UsageLimits(request_limit=None),  # the turn has its own
                    infer_name=False,
                )
        except ContentFilterError as error:
            sentence = "The model's provider blocked the answer with its content filter."
            raise TurnFailed("provider_refused", sentence, describe(error).partition(", body:")[0]) from error
        except UnexpectedModelBehavior as error:
            if any(error is each for each in run.provider_errors) or str(error).startswith("Tool "):
                raise
            raise output_rejected(error) from error
        shown = _show_output(run, result, journaling.before_reply)
        run.parts = parts_of(result.new_messages(), run.files, journaling.output_tools, shown)

    async def complete(self, side: SideRequest, request: replies.ModelRequest) -> str:
        deps = await build_deps(self._deps, side.context)
        return await side_requests.complete(self._agent, deps, side_requests.Diverting(side, request, self._quirks))


def _show_output(run: Run, result: AgentRunResult[Any], before_reply: Draft) -> str | None:
    """Make the output the answer. Returns it, if that is not just what the model last wrote."""
    output, reasoning, written = result.output, run.answer.draft.reasoning, result.response.text or ""
    if isinstance(output, BinaryContent):  # it is among the parts
        return None
    if not isinstance(output, str | None):
        run.output_type = type(output).__name__
        run.answer.replace(Draft(as_json(output), reasoning))
        return run.answer.text
    if not output:
        return None
    # A hook, a validator or an output function may have changed the reply. A provider's own tool only shortens it.
    is_untouched = output == written or (result.response.native_tool_calls and written.endswith(output))
    run.answer.replace(Draft(before_reply.text, reasoning).followed_by(written if is_untouched else output))
    return None if is_untouched else as_text(output)
