"""Tokens are joined before an SDK reads them. What it makes of the reply must stay the same."""

import asyncio
import json
import random

import agents
import pydantic_ai
import pytest
from pydantic_ai.profiles.openai import OpenAIModelProfile

from tests.agents.turns import Turn
from tests.fake_provider import Reply
from turnkeep.agents.providers.tokens import Tokens
from turnkeep.core.stream import text_of

WORDS = [f" word{number}" for number in range(200)]


def event(text, *, field="content", end="\n\n", choice=(), **more):
    body = {"id": "c", "choices": [{"index": 0, "delta": {field: text}, "finish_reason": None, **dict(choice)}], **more}
    return f"data: {json.dumps(body)}{end}".encode()


def joined(*chunks):
    tokens = Tokens()
    for chunk in chunks:
        tokens.add(chunk)
    return tokens.take()


def parsed(stream):
    return [json.loads(line[5:]) for line in stream.splitlines() if line.startswith(b"data: {")]


def deltas(stream):
    return [each["choices"][0]["delta"] for each in parsed(stream)]


@pytest.mark.parametrize("end", ["\n\n", "\r\n\r\n"])
def test_tokens_of_one_kind_are_joined(end):
    thoughts = [event(text, field="reasoning_content", end=end) for text in ("Let", " me")]
    words = [event(text, end=end, obfuscation=text, created=at) for at, text in enumerate(["Hé", "llo\n", "😀"])]
    assert deltas(joined(*thoughts, b"".join(words))) == [{"reasoning_content": "Let me"}, {"content": "Héllo\n😀"}]


def test_a_joined_response_event_has_the_last_sequence_number():
    kind = "response.output_text.delta"
    bodies = [{"type": kind, "item_id": item, "delta": "a", "sequence_number": at} for at, item in enumerate("xxy")]
    stream = joined(*(f"event: {kind}\ndata: {json.dumps(body)}\n\n".encode() for body in bodies))
    assert parsed(stream) == [bodies[1] | {"delta": "aa"}, bodies[2]]
    assert stream.count(f"event: {kind}\n".encode()) == 2


@pytest.mark.parametrize(
    "other",
    [
        event("a", choice={"finish_reason": "stop"}),
        event("a", choice={"logprobs": {"content": [1]}}),
        event("a", choice={"index": 1}),
        event("a", usage={"completion_tokens": 1}),
        event("a", error={"message": "no"}),
        event([{"type": "text", "text": "a"}]),
        event([{"index": 0, "function": {"arguments": "a"}}], field="tool_calls"),
        event("a", field="refusal"),
        event("\ud83d"),
        b"data: [DONE]\n\n",
        b"data: 7\n\n",
        b": keep-alive\n\n",
        b"id: 1\n" + event("a"),
        b"data: " + b"[" * 100_000 + b"\n\n",
    ],
    ids=lambda other: None if len(other) < 200 else "deep",
)
def test_an_event_with_anything_else_stays_as_it_came(other):
    assert joined(other, other) == other * 2


def test_the_text_is_the_same_wherever_the_stream_is_cut():
    chance = random.Random(1)
    for _ in range(300):
        texts = chance.choices(["a", " b", "\n\n", " ", "é", '"', "data: x", "</think>"], k=12)
        stream = b"".join(event(text, end=chance.choice(["\n\n", "\n\n", "\r\n\r\n"])) for text in texts)
        cuts, tokens, passed_on = sorted(chance.choices(range(len(stream)), k=chance.randrange(9))), Tokens(), b""
        for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True):
            tokens.add(stream[start:end])
            passed_on += tokens.take() if chance.random() < 0.3 else b""
        assert "".join(delta["content"] for delta in deltas(passed_on + tokens.take())) == "".join(texts)


async def test_the_sdk_reads_few_events_and_the_first_token_alone(provider, sdk_and_api):
    provider.replies = [Reply(WORDS)]
    turn = Turn(sdk_and_api.agent())
    turn.before_write = lambda release: None  # no write comes, so only the reply's other events release text
    assert await turn.answer() == "".join(WORDS)
    pieces = [each.text for each in turn.events if each.text]
    assert pieces[0] == WORDS[0]
    assert len(pieces) < 5


async def test_text_before_a_silence_reaches_readers_and_a_stop_hangs_up(provider, sdk_and_api):
    provider.replies = [Reply(WORDS, ending="hang")]
    turn, has_all = Turn(sdk_and_api.agent()), asyncio.Event()

    def emit(event):
        turn.events.append(event)
        if text_of(turn.events) == "".join(WORDS):
            has_all.set()

    turn.emit = emit
    await turn.attempt(until=has_all)
    assert turn.outcome is None
    await provider.hung_up.wait()
    assert not [task for task in asyncio.all_tasks() if "_read_text" in repr(task)]


@pytest.mark.parametrize("blank", [["</think>", "\n\n"], ["</think>\n", "\n"], ["</", "think>", " "]])
async def test_a_blank_that_the_sdk_drops_alone_is_dropped_here(provider, blank):
    provider.replies = [Reply(["<think>", "Hm", " well", *blank, "Hello", " there"])]
    profile = OpenAIModelProfile(ignore_streamed_leading_whitespace=True)
    agent = pydantic_ai.Agent(provider.pydantic_model(profile=profile))
    try:
        async with agent.run_stream("Hi") as streamed:
            alone = await streamed.get_output()
    except pydantic_ai.UnexpectedModelBehavior:
        assert "</think>" not in blank
        pytest.skip("This version of the SDK, alone too, sees a tag only if it is a whole piece")
    assert await Turn(agent).answer() == alone == "Hello there"


class Delegating:
    """As a tracing library may wrap a part of a client. Copying it never ends."""

    def __init__(self, wrapped):
        self._wrapped = wrapped

    def __getattr__(self, name):
        return getattr(self._wrapped, name)


async def test_a_client_with_wrapped_parts_still_answers(provider, sdk_and_api):
    provider.replies, agent = [Reply(WORDS)], sdk_and_api.agent()
    client = agent.model.client if sdk_and_api.kind == "pydantic_ai" else agent.model._client
    client.chat, client.responses = Delegating(client.chat), Delegating(client.responses)
    assert await Turn(agent).answer() == "".join(WORDS)


async def test_a_client_whose_responses_cannot_be_replaced_still_answers(provider):
    class ReadOnly(Delegating):
        responses = property(lambda self: self._wrapped.responses)

    provider.replies, model = [Reply(WORDS)], provider.agents_model("responses")
    model._client = ReadOnly(model._client)
    assert await Turn(agents.Agent("helper", model=model)).answer() == "".join(WORDS)


@pytest.mark.parametrize(("start", "end"), [("<think>", "</think>"), ("[THINK]", "[/THINK]"), ("◁think▷", "◁/think▷")])
def test_a_thinking_tag_stays_a_piece_of_its_own(start, end):
    stream = joined(*map(event, ["So", start, "Hm", " well", end, "Hello", " there"]))
    assert [delta["content"] for delta in deltas(stream)] == ["So", start, "Hm well", end, "Hello there"]
