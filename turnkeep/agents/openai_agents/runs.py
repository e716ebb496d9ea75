"""One run of the SDK inside a turn: the agent's own, or one that a tool or a guardrail began."""

import json
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import Model, ModelResponse, Tool
from agents import Usage as SdkUsage
from openai.types.responses import Response

from turnkeep.agents.calls import Calls
from turnkeep.agents.inputs import as_text
from turnkeep.agents.openai_agents.mcp import Connections
from turnkeep.agents.openai_agents.model import Arguments, respond
from turnkeep.agents.providers.quirks import Quirks
from turnkeep.agents.replies import ModelRequest

LOCAL_CALLS = ("function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call")


@dataclass
class SdkRun:
    calls: Calls
    connections: Connections
    quirks: Quirks
    is_streamed: bool = False
    """The SDK cannot resume such a run where it stands, so its approvals are awaited in their policies."""
    tool_errors: dict[str, str] = field(default_factory=dict)
    """What tools raised, by call ID. The SDK tells the model only that they failed."""
    failed_calls: set[str] = field(default_factory=set)
    computers: dict[int, Tool] = field(default_factory=dict)
    """The stand-in for each computer tool. The SDK keeps one computer for each tool throughout a run."""
    _call_ids: set[object] = field(default_factory=set)

    async def next_reply(self, model: Model, arguments: Arguments) -> ModelResponse:
        handoffs = [handoff.tool_name for handoff in arguments["handoffs"]]

        async def send(request: ModelRequest) -> bytes:
            output, usage, response_id = await respond(model, arguments, request, self.quirks)
            items = [item.model_dump(exclude_unset=True, by_alias=True, warnings=False) for item in output]
            counts = {name: getattr(usage, name, 0) for name in ("input_tokens", "output_tokens", "total_tokens")}
            request.has_calls = any(item["type"] in LOCAL_CALLS for item in items)
            return as_text({"output": items, "usage": counts, "handoffs": handoffs, "id": response_id}).encode()

        kept = json.loads(await self.calls.replies.next(send))
        items = kept["output"]
        if self.calls.replies.count == 1 and isinstance(earlier := arguments["input"], list):
            self._call_ids.update(item.get("call_id") for item in earlier if isinstance(item, dict))
        self._make_call_ids_unique(items)
        renamed = _renamed(kept.get("handoffs", handoffs), handoffs)
        for item in (item for item in items if item["type"] == "function_call"):
            item["name"] = renamed.get(item["name"], item["name"])
        self.calls.expect(items, lambda: calls_in(items))
        output = Response.construct(output=items).output
        return ModelResponse(output=output, usage=SdkUsage(requests=1, **kept["usage"]), response_id=kept.get("id"))

    def _make_call_ids_unique(self, items: list[dict[str, Any]]) -> None:
        """The SDK tells approvals and items apart by call ID, and some providers number theirs afresh in each reply."""
        replies = self.calls.replies
        hosted = {item.get("call_id") for item in items if item["type"].endswith("_output")}
        for index, item in enumerate(items):
            if item["type"] in LOCAL_CALLS and item.get("call_id", "") not in hosted:
                if not item.get("call_id") or item["call_id"] in self._call_ids:
                    item["call_id"] = f"call_{replies.run.journal.digest(replies.key, replies.count, index)}"
                self._call_ids.add(item["call_id"])


def calls_in(items: list[dict[str, Any]]) -> Iterator[tuple[object, str, str]]:
    """Each local call's ID, tool and arguments, as whoever approves it is shown them."""
    for item in items:
        if item["type"] in LOCAL_CALLS:
            given = (item[name] for name in ("arguments", "input", "action", "operation", "operations") if name in item)
            name = item.get("name") or item["type"].removesuffix("_call")
            yield item.get("call_id"), name, as_text(next(given, ""))


def _renamed(then: list[str], now: list[str]) -> dict[str, str]:
    """A handoff's tool is named after its agent, so a deploy that renames the agent renames the tool."""
    places = zip(then, now, strict=True) if len(then) == len(now) else ()
    return {old: new for old, new in places if old not in now and new not in then}


current_sdk_run: ContextVar[SdkRun] = ContextVar("turnkeep_openai_agents_run")
