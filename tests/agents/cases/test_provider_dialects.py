"""Agents that work alone on a provider work on it here."""

import base64
import json
import random
import threading

import agents
import pydantic_ai
import pytest
from pydantic_ai.models.fallback import FallbackModel

from tests.agents.cases.helpers import call, events_of
from tests.agents.parity.fixtures import kinds
from tests.agents.parity.kinds import BOTH_SDKS, CHAT_COMPLETIONS, EVERY_KIND, OPENAI_AGENTS, PYDANTIC, THREE_KINDS
from tests.fake_provider import AZURE, OPENAI, Reply
from tests.system import eventually
from turnkeep import Remote

ON_OPENAI_CLIENTS = ["pydantic-chat", "pydantic-responses", *OPENAI_AGENTS]


async def look_up() -> str:
    return "found"


@kinds(*ON_OPENAI_CLIENTS, "remote-chat")
async def test_a_server_that_does_not_know_store_answers(kind, desk):
    kind.provider.refuses = {"store"}
    await desk.serve(kind.agent())

    assert await desk.answer(await desk.start()) == "Hello"
    assert await desk.answer(await desk.start()) == "Hello"
    # The Responses API stores by default wherever it is served, so a server is asked not to until it refuses.
    assert len(kind.provider.refused) == (1 if kind.api == "responses" else 0)


@pytest.mark.parametrize(
    ("kind", "host"),
    [(name, OPENAI) for name in ON_OPENAI_CLIENTS] + [("pydantic-chat", AZURE), ("agents-chat", AZURE)],
    indirect=["kind"],
)
async def test_openai_and_azure_are_told_to_store_nothing(kind, desk, host):
    async def consult() -> str:
        return await kind.run(kind.agent(name="expert"), "Well?")

    kind.model_options, kind.provider.replies = {"posing_as": host}, [call("consult"), "Fine."]
    await desk.tenant.configure(titles="model")
    await desk.serve(kind.agent(consult))
    await desk.answer(await desk.start())

    async def the_title_is_asked_for():
        return len(kind.provider.requests) == 4

    await eventually(the_title_is_asked_for, 10)
    assert [request.body.get("store") for request in kind.provider.requests] == [False] * 4


@kinds(*BOTH_SDKS)
@pytest.mark.parametrize("host", [OPENAI, None], ids=["OpenAI", "another host"])
async def test_an_agent_that_sets_store_keeps_it(kind, desk, host):
    kind.model_options = {"posing_as": host}
    await desk.serve(kind.agent(settings={"openai_store" if kind.is_pydantic else "store": True}))

    await desk.say()

    assert [request.body.get("store") for request in kind.provider.requests] == [True]


@kinds("pydantic-chat")
async def test_each_fallback_gets_store_as_its_own_host_wants(kind, desk):
    kind.provider.replies = [Reply(status=503), "Hello."]
    await desk.serve(kind.agent(model=FallbackModel(kind.model(posing_as=OPENAI), kind.model())))

    await desk.say()

    assert [request.body.get("store") for request in kind.provider.requests] == [False, None]


@kinds(*ON_OPENAI_CLIENTS, "remote-chat")
async def test_a_server_that_cannot_stream_answers_in_one_piece(kind, desk):
    before = [] if kind.sdk == "remote" else [call("look_up")]
    kind.provider.refuses, kind.provider.replies = {"stream"}, [*before, Reply(["It has ", "shipped."])]
    await desk.serve(kind.agent(look_up))
    turn = await desk.start()

    assert await desk.answer(turn) == "It has shipped."
    assert [event.text for event in await events_of(turn) if event.type == "text"] == ["It has shipped."]
    assert (await turn.facts()).usage.tokens == 110 * (len(before) + 1)


@kinds(*CHAT_COMPLETIONS)
async def test_inline_thinking_is_reasoning(kind, desk):
    chunks = ["<think>", "They want ", "a riddle.", "</think>", "\n\nIt is four."]
    if not kind.is_pydantic:  # which, alone, knows a tag only in a chunk of its own
        chunks = ["<thi", "nk>They want a riddle.</th", "ink>\n\nIt is ", "four."]
    kind.provider.replies = [Reply(chunks), "Yes."]
    await desk.serve(kind.agent())

    result = await desk.say()

    assert (result.answer.strip(), result.reasoning.strip()) == ("It is four.", "They want a riddle.")
    assert "riddle" not in "".join(e.text for e in await events_of(desk.chat.turn(result.id)) if e.type == "text")
    assert "riddle" not in str(await desk.kim.list())
    await desk.say("Sure?")
    assert ("riddle" in json.dumps(kind.provider.requests[-1].body)) == kind.is_pydantic  # as each SDK does alone


@kinds("agents-chat", "remote-chat")
async def test_inline_thinking_is_reasoning_in_a_reply_that_is_not_streamed(kind, desk):
    kind.provider.refuses, kind.provider.replies = {"stream"}, ["<think>A riddle.</think>It is four."]
    await desk.serve(kind.agent())

    result = await desk.say()

    assert (result.answer, result.reasoning) == ("It is four.", "A riddle.")


@kinds("agents-chat", "remote-chat")
async def test_an_answer_that_speaks_of_the_think_tag_keeps_it(kind, desk):
    kind.provider.replies = [Reply(["Some models write `", "<think>", "` first. 1 <"])]
    await desk.serve(kind.agent())

    assert (await desk.say()).answer == "Some models write `<think>` first. 1 <"


@kinds("remote-chat")
@pytest.mark.parametrize("refuses", [set(), {"stream"}], ids=["streamed", "whole"])
async def test_content_may_be_a_list_of_parts(kind, desk, refuses):
    kind.provider.refuses = refuses
    kind.provider.replies = [Reply(["It is ", "four."], reasoning="Two and two.", as_parts=True)]
    await desk.serve(kind.agent())

    result = await desk.say()

    assert (result.answer, result.reasoning) == ("It is four.", "Two and two.")


@kinds("remote-chat")
@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
async def test_a_base_url_keeps_its_query(kind, desk, ending):
    await desk.serve(Remote(f"{kind.provider.url}{ending}?api-version=1", "gpt-4o"))

    assert (await desk.say()).answer == "Hello"
    [request] = kind.provider.requests
    assert (request.path, request.query) == ("/v1/chat/completions", "api-version=1")


@kinds(*PYDANTIC, "agents-responses")
async def test_a_large_photo_from_a_tool_reaches_the_model_as_a_picture(kind, desk):
    photo, taken = b"\xff\xd8\xff\xe0" + random.Random(1).randbytes(3_300_000), []
    encoded = base64.b64encode(photo).decode()

    async def photograph():
        taken.append(1)
        if kind.is_pydantic:
            return pydantic_ai.BinaryContent(photo, media_type="image/jpeg")
        return agents.ToolOutputImage(image_url=f"data:image/jpeg;base64,{encoded}")

    kind.provider.replies = [call("photograph"), call("look_up"), "A shelf."]
    await desk.serve(kind.agent(photograph, look_up, approval={look_up: True}))
    turn = await desk.start()
    await desk.approve(turn)

    assert (await desk.answer(turn), taken) == ("A shelf.", [1])
    for request in kind.provider.requests[1:]:
        assert [picture == encoded for picture in request.said("image")] == [True]
        assert request.tokens < 2000


@kinds(*EVERY_KIND)
async def test_the_window_shrinks_to_fit_a_small_model(kind, desk):
    limit, turns = (8192, 11) if kind.sdk == "remote" else (2500, 4)
    provider = kind.provider
    provider.context_limit, provider.replies = limit, ["word " * 820]
    await desk.serve(kind.agent())

    for number in range(turns):
        await desk.answer(await desk.send(f"Question {number}."))
    assert provider.refused
    assert f"Question {turns - 2}." in str(provider.requests[-1].messages)
    await desk.answer(await desk.chat.fork("And in a copy?"))


@kinds(*BOTH_SDKS)
async def test_a_window_that_shrinks_after_a_tool_does_not_run_it_again(kind, desk):
    reads = []

    async def read_manual() -> str:
        reads.append(1)
        return "page " * 1200

    kind.provider.context_limit = 2500
    kind.provider.replies = ["word " * 820, "word " * 820, call("read_manual"), call("look_up"), "Page two."]
    await desk.serve(kind.agent(read_manual, look_up, approval={look_up: True}))
    await desk.say()
    await desk.say()
    turn = await desk.send("Where is it?")
    await desk.approve(turn)

    assert (await desk.answer(turn), reads) == ("Page two.", [1])
    assert kind.provider.refused


@kinds(*THREE_KINDS)
async def test_a_message_too_long_for_the_model_fails_alone(kind, desk):
    kind.provider.context_limit = 500
    await desk.serve(kind.agent())
    await desk.say()

    assert (await desk.say("word " * 1000)).error_code == "context_too_long"
    assert (await desk.say("Shorter, then.")).state == "done"


@kinds(*BOTH_SDKS)
async def test_sync_tools_of_many_turns_run_at_once(kind, desk):
    everyone = threading.Barrier(24, timeout=20)

    def meet() -> str:
        everyone.wait()
        return "met"

    kind.provider.replies = [lambda request: "".join(request.said("tool")) or call("meet")]
    await desk.serve(kind.agent(meet))

    turns = [await desk.start() for _ in range(everyone.parties)]

    assert {await desk.answer(turn) for turn in turns} == {"met"}
