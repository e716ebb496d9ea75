"""Makes each request of a model a step of the turn."""

import copy
import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from agents import ItemHelpers, Model, ModelBehaviorError, ModelResponse, ModelSettings
from agents import Usage as SdkUsage
from openai.types.responses import Response, ResponseCompletedEvent, ResponseUsage

from turnkeep.agents.endings import CUT_OFF, requiring_an_ending
from turnkeep.agents.inputs import as_text
from turnkeep.agents.pacing import Pace
from turnkeep.agents.prices import UNMEASURED, priced
from turnkeep.agents.run import Run, digest
from turnkeep.core.usage import Usage

_TEXT = ("response.output_text.delta", "response.refusal.delta")
_REASONING = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_LOCAL_CALLS = ("function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call")
_POSITIONAL = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")

Request = dict[str, Any]
Reply = tuple[list[Any], SdkUsage | ResponseUsage | None]


def unstored(settings: ModelSettings) -> ModelSettings:
    """The settings, with the provider's own copy off and usage on, unless they say otherwise."""
    return ModelSettings(store=False, include_usage=True).resolve(settings)


def usage_of(model: Model, usage: SdkUsage | ResponseUsage | None) -> Usage:
    if usage is None:
        return UNMEASURED
    url = getattr(getattr(model, "_client", None), "base_url", None)
    cached = getattr(usage.input_tokens_details, "cached_tokens", None) or 0
    name = str(getattr(model, "model", ""))
    return priced(name, url and str(url), usage.input_tokens or 0, usage.output_tokens or 0, cached)


async def _streamed(model: Model, request: Request, run: Run | None) -> Reply:
    """The model's whole reply, shown to the readers of `run` as it is written."""
    items, end, pace = [], None, Pace()
    events: Any = model.stream_response(**request)
    async with aclosing(events):
        async for event in events:
            if pace.is_due():
                await pace.pause()
            if run and event.type in _TEXT:
                run.say(event.delta)
            elif run and event.type in _REASONING:
                run.think(event.delta)
            elif event.type == "response.output_item.done":
                items.append(event.item)
            elif event.type in _ENDS:
                end = event
            elif event.type == "error":
                raise ModelBehaviorError(f"The model's stream reported an error: {event.message}")
    if end is None:
        raise ModelBehaviorError(CUT_OFF)
    if end.type != "response.completed":
        raise ModelBehaviorError(f"The model did not finish: {end.response.error or end.response.incomplete_details}")
    return end.response.output or items, end.response.usage


async def reply_of(model: Model, request: Request, run: Run | None) -> Reply:
    before = run.text if run else ""
    try:
        with requiring_an_ending():
            output, usage = await _streamed(model, request, run)
    except NotImplementedError:
        response = await model.get_response(**request)
        output, usage = response.output, response.usage
    if run and run.text == before:  # it came in one piece
        run.say(text_of(output))
    return output, usage


def text_of(output: list[Any]) -> str:
    return "".join(ItemHelpers.extract_text(item) or "" for item in output)


@dataclass
class Requests:
    """The model requests of one run of the SDK, across its handoffs and approvals."""

    run: Run
    key: str
    speaks: bool
    """False for an agent that a tool or a guardrail runs: what it says is no part of the answer."""
    _count: int = 0
    _call_ids: set[str] = field(default_factory=set)

    def journaled(self, model: Model) -> Model:
        async def get_response(*args: Any, **named: Any) -> ModelResponse:
            return await self._step(model, dict(zip(_POSITIONAL, args, strict=False), **named))

        async def stream_response(*args: Any, **named: Any) -> AsyncIterator[ResponseCompletedEvent]:
            reply = await get_response(*args, **named)
            response = Response.model_construct(id="", output=reply.output, usage=reply.usage)
            yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)

        # A copy keeps the class, from which the SDK learns the model's defaults and how to retry.
        stand_in = copy.copy(model)
        vars(stand_in).update(get_response=get_response, stream_response=stream_response)
        return stand_in

    async def _step(self, model: Model, request: Request) -> ModelResponse:
        key = f"{self.key}:model:{self._count}"

        async def ask() -> tuple[bytes, Usage]:
            output, usage = await reply_of(model, request, self.run if self.speaks else None)
            items = [item.model_dump(exclude_unset=True, by_alias=True, warnings=False) for item in output]
            counts = {name: getattr(usage, name, 0) for name in ("input_tokens", "output_tokens", "total_tokens")}
            return as_text({"output": items, "usage": counts}).encode(), usage_of(model, usage)

        request["model_settings"] = unstored(request["model_settings"])
        kept = json.loads(await self.run.model_step(key, ask, speaks=self.speaks))
        self._count += 1
        self._make_call_ids_unique(key, kept["output"])
        output = Response.construct(output=kept["output"]).output
        return ModelResponse(output=output, usage=SdkUsage(requests=1, **kept["usage"]), response_id=None)

    def _make_call_ids_unique(self, key: str, items: list[dict[str, Any]]) -> None:
        """A call's ID names its step and its approval, but providers reuse IDs, and nested runs share them."""
        hosted = {item.get("call_id") for item in items if item["type"].endswith("_output")}
        for index, item in enumerate(items):
            if item["type"] in _LOCAL_CALLS and item.get("call_id", "") not in hosted:
                if not self.speaks or not item.get("call_id") or item["call_id"] in self._call_ids:
                    item["call_id"] = f"call_{digest(key, index)}"
                self._call_ids.add(item["call_id"])
