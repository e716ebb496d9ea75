"""Reads the journal of a turn that began under format 1, which knew steps by counters, agents' names and call IDs.

Its steps stay stored as they are. Each attempt finds the ones that the recorded replies lead to, and knows them by
their present keys.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from turnkeep.agents.calls import ToolCall, call_key
from turnkeep.agents.inputs import as_text
from turnkeep.agents.journal import Journal, Start
from turnkeep.agents.replies import OWN_RUN
from turnkeep.core.catalog import AgentKind
from turnkeep.core.journal import Decision, Step

_FIRST_REPLY = re.compile(r":[0-9a-f]{24}:(\d+):model:0")
_WAIT = re.compile(r":(question|event):\d+")


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def _pydantic_keys(run_step: int, call_id: str, tool: str) -> tuple[str, str]:
    """How the keys of a call's steps began, and those of its requests."""
    return f":tool:{_digest(run_step, call_id, tool)}:", f":deferred:{_digest(run_step, None, call_id, tool)}:"


def kind_of(steps: Mapping[str, Step]) -> AgentKind | None:
    """The kind of agent that wrote a journal of format 1, if this is one and that can be told."""
    return "pydantic_ai" if "model:0" in steps else "openai_agents" if any(map(_FIRST_REPLY.fullmatch, steps)) else None


def upgrade(journal: Journal, decisions: Sequence[Decision]) -> None:
    """It leaves a journal of the present format as it is."""
    if any(
        ":" in key for key in (*journal.steps, *(each.asked.key for each in decisions if each.asked.kind != "budget"))
    ):
        _Upgrade(journal, decisions).run()


class _Upgrade:
    def __init__(self, journal: Journal, decisions: Sequence[Decision]) -> None:
        self._journal, self._old, self._decisions = journal, dict(journal.steps), decisions

    def run(self) -> None:
        self._journal.begin()
        reply = f"{OWN_RUN}/reply-0"
        if "model:0" in self._old:
            self._pydantic_run()
        elif self._journal.kind == "harness":
            self._scope("harness", reply)
        else:
            self._agents_runs("", "")
        for name in self._old.keys() & {"harness", "remote"}:
            self._put(reply, replace(self._old[name], kind="reply"))

    def _put(self, key: str, step: Step) -> None:
        self._journal.adopt({key: replace(step, usage=None)})  # the old step is still there, and counts it

    def _replies(self, old_prefix: str, run: str) -> Iterator[tuple[int, str, Any]]:
        number = 0
        while step := self._old.get(f"{old_prefix}model:{number}"):
            value = json.loads(step.value)
            value = value.get("response", value)
            yield number, f"{run}/reply-{number}", value
            self._put(f"{run}/reply-{number}", replace(step, kind="reply", value=as_text(value).encode()))
            number += 1

    def _pydantic_run(self) -> None:
        for number, reply, response in self._replies("", OWN_RUN):
            repeats = Counter[str]()
            for part in (part for part in response["parts"] if part["part_kind"] == "tool-call"):
                call = self._call(reply, part["tool_name"], as_text(part["args"] or {}), repeats)
                # The run's step is behind the count of replies if a hook had one of them made again.
                keys = [_pydantic_keys(step, part["tool_call_id"], call.name) for step in range(number + 1, 0, -1)]
                tool, request = next((each for each in keys if self._knows(*each)), keys[0])
                first = self._old.get(f"{tool}1")
                if asked := bool(first and json.loads(first.value)["kind"] == "approval_required"):
                    self._put(call.asked_key, self._old[f"{tool}1"])
                self._tool(call, f"{tool}{1 + asked}", request)

    def _knows(self, tool: str, request: str) -> bool:
        return f"{tool}1" in self._old or any(each.asked.key.startswith(request) for each in self._decisions)

    def _agents_runs(self, old_scope: str, scope: str) -> None:
        """At the top, the agent's own run is the one that spoke or called tools. Any others are guardrails'."""
        starts = [
            key for key in self._old if key.startswith(old_scope) and _FIRST_REPLY.fullmatch(key[len(old_scope) :])
        ]
        if not scope:
            starts = sorted(starts, key=lambda key: (not self._old[key].said, b"call_id" not in self._old[key].value))[
                :1
            ]
        for place, start in enumerate(starts):
            self._agents_run(start.removesuffix("model:0"), f"{scope}/run-former-{place}" if scope else OWN_RUN)

    def _agents_run(self, old_prefix: str, run: str) -> None:
        from turnkeep.agents.openai_agents.runs import LOCAL_CALLS, calls_in

        seen: set[str] = set()
        for number, reply, response in self._replies(old_prefix, run):
            for index, item in enumerate(response["output"]):
                if item["type"] in LOCAL_CALLS:
                    if run != OWN_RUN or not item.get("call_id") or item["call_id"] in seen:
                        item["call_id"] = f"call_{_digest(f'{old_prefix}model:{number}', index)}"
                    seen.add(item["call_id"])
            repeats = Counter[str]()
            for call_id, name, arguments in calls_in(response["output"]):
                call = self._call(reply, name, arguments, repeats)
                self._tool(call, f"tool:{_digest(call_id)}", f"approval:{_digest(call_id)}")

    def _call(self, reply: str, name: str, arguments: str, repeats: Counter[str]) -> ToolCall:
        first = call_key(self._journal, reply, name, arguments, 0)
        repeats[first] += 1
        return ToolCall(call_key(self._journal, reply, name, arguments, repeats[first] - 1), name, arguments)

    def _tool(self, call: ToolCall, old_key: str, old_request: str) -> None:
        decided = [each for each in self._decisions if each.asked.key.startswith(old_request)]
        for decision in decided:
            is_approval = decision.asked.kind == "approval"
            asked = call.approval if is_approval else replace(decision.asked, key=f"{call.key}/deferred")
            self._journal.adopt({}, [replace(decision, asked=asked)])
        if step := self._old.get(old_key):
            self._put(f"{call.key}/start", Start(call.name, any(d.asked.kind == "approval" for d in decided)).as_step())
            self._put(call.key, replace(step, kind="result"))
        self._scope(old_key, call.key)

    def _scope(self, old_key: str, key: str) -> None:
        """What may have been in flight keeps its idempotency key, its answers and its nested agents' steps."""
        self._put(f"{key}/former-key", Step(old_key.encode()))
        for decision in self._decisions:
            if decision.asked.key.startswith(old_key) and (wait := _WAIT.fullmatch(decision.asked.key[len(old_key) :])):
                self._journal.adopt({}, [replace(decision, asked=replace(decision.asked, key=f"{key}/{wait[1]}"))])
        self._agents_runs(old_key, key)
