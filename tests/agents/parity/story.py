"""A story is an agent and a conversation with it. It is played alone, in its SDK's usual loop, or under turnkeep."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import agents
import pydantic_ai
from pydantic_core import to_jsonable_python

from tests.fake_provider import Reply

NOTE = "Not today."
DENIAL = f"The request was denied. {NOTE}"


@dataclass
class Exchange:
    message: str
    replies: Sequence[Any]
    """The provider's, in order."""
    output: Any = None
    """Text, or a structured output as plain data."""
    effects: Sequence[str] = ()
    said_before: Sequence[str] = ()
    """The text of the agent's earlier replies in this turn, which turnkeep's answer has too."""
    approvals: Mapping[str, bool] = field(default_factory=dict)
    """The decision on each tool that must be asked about."""
    fails: tuple[type[Exception], str] | None = None
    """What it raises alone, and the error code under turnkeep."""


@dataclass
class Story:
    agent: Any
    exchanges: Sequence[Exchange]
    deps: Callable[[], Any] = lambda: None
    """Called once for each turn."""


def _retagged(replies, tag):
    """Real providers give each reply and call an ID of its own."""
    whole = (reply if isinstance(reply, Reply) else Reply(reply) for reply in replies)
    return [replace(reply, tag=reply.tag + tag) for reply in whole]


def with_three_turns(story):
    """The second turn goes as the first did, and the third is the last reply alone, if that makes a whole turn."""
    [first] = story.exchanges
    is_last_enough = isinstance(first.output, str) and first.replies[-1] == first.output
    short = Exchange("Thanks", first.replies[-1:], first.output) if is_last_enough else None
    has_moved_on = bool(getattr(story.agent, "handoffs", None))
    second = short if has_moved_on else first
    third = first if short is None or getattr(story.agent, "input_guardrails", None) else short
    later = [replace(each, replies=_retagged(each.replies, tag)) for each, tag in ((second, "x"), (third, "y"))]
    return replace(story, exchanges=[first, *later])


@dataclass
class Played:
    """What one exchange came to."""

    output: Any
    asked: list[str]
    effects: list[str]
    requests: list[str]
    error: Exception | str | None = None


class _PydanticAlone:
    def __init__(self, story):
        self._story, self._history = story, []

    async def turn(self, exchange, asked):
        agent, options = self._story.agent, {"deps": self._story.deps()}
        if exchange.approvals:
            options["output_type"] = [agent.output_type, pydantic_ai.DeferredToolRequests]
        result = await agent.run(exchange.message, message_history=self._history, **options)
        while isinstance(result.output, pydantic_ai.DeferredToolRequests):
            decisions = pydantic_ai.DeferredToolResults()
            for call in result.output.approvals:
                asked.append(call.tool_name)
                approved = exchange.approvals[call.tool_name]
                decisions.approvals[call.tool_call_id] = approved or pydantic_ai.ToolDenied(DENIAL)
            result = await agent.run(message_history=result.all_messages(), deferred_tool_results=decisions, **options)
        self._history = result.all_messages()
        return to_jsonable_python(result.output), None


class _AgentsAlone:
    def __init__(self, story):
        self._story, self._agent, self._history = story, story.agent, []

    async def turn(self, exchange, asked):
        items = [*self._history, {"role": "user", "content": exchange.message}]
        result = await agents.Runner.run(self._agent, items, context=self._story.deps())
        while result.interruptions:
            state = result.to_state()
            for item in result.interruptions:
                asked.append(item.name)
                if exchange.approvals[item.name]:
                    state.approve(item)
                else:
                    state.reject(item, rejection_message=DENIAL)
            result = await agents.Runner.run(self._agent, state)
        self._agent, self._history = result.last_agent, result.to_input_list()
        return to_jsonable_python(result.final_output), None


class _Kept:
    """The second turn meets a new worker, and the third is the first of a fork."""

    def __init__(self, desk, story):
        self._desk, self._story, self._turns = desk, story, 0

    async def turn(self, exchange, asked):
        desk, self._turns = self._desk, self._turns + 1
        if self._turns < 3:
            await desk.serve(self._story.agent, deps=lambda turn: self._story.deps())
        turn = await (desk.fork if self._turns == 3 else desk.send)(exchange.message)
        while requests := await desk.open_requests(turn):
            request = requests[0]
            asked.append(request.name)
            approved = exchange.approvals[request.name]
            await (desk.olga.approve(request.id) if approved else desk.olga.deny(request.id, NOTE))
        if exchange.fails:
            return None, (await turn.result()).error_code
        answer, before = await desk.answer(turn), "".join(f"{text}\n\n" for text in exchange.said_before)
        assert answer.startswith(before)
        output = answer.removeprefix(before)
        return output if isinstance(exchange.output, str) else json.loads(output), None


def _comparable(request):
    """All of a request but whether it is streamed or stored, as text that gives a readable diff."""
    chosen = ("stream", "stream_options", "store")
    incidental = ("host", "content-length", "accept", "x-stainless")
    kept = {
        "path": request.path.replace(":streamGenerateContent", ":generateContent"),
        "headers": {name: value for name, value in request.headers.items() if not name.startswith(incidental)},
        **{name: value for name, value in request.body.items() if name not in chosen},
    }
    return json.dumps(kept, indent=1, sort_keys=True)


async def _play(player, story, provider, effects):
    played = []
    for exchange in story.exchanges:
        provider.replies = [*exchange.replies, "The script has run out."]
        asked, first_request, first_effect = [], len(provider.requests), len(effects)
        expected = exchange.fails[0] if exchange.fails else ()
        try:
            output, error = await player.turn(exchange, asked)
        except expected as raised:
            output, error = None, raised
        requests = [_comparable(request) for request in provider.requests[first_request:]]
        played.append(Played(output, sorted(asked), effects[first_effect:], requests, error))
    return played


async def play_alone(write_story, kind):
    story = with_three_turns(write_story(kind, effects := []))
    player = (_PydanticAlone if kind.is_pydantic else _AgentsAlone)(story)
    return story, await _play(player, story, kind.provider, effects)


async def play_under_turnkeep(write_story, kind, desk):
    story = with_three_turns(write_story(kind, effects := []))
    return await _play(_Kept(desk, story), story, kind.provider, effects)
