"""A turn says how it ended, and keeps what exceptions say for operators."""

import json
from datetime import timedelta

import agents
import pytest

from tests.agents.cases.helpers import all_that_is_shown, call, events_of
from tests.agents.parity.fixtures import kinds
from tests.agents.parity.kinds import BOTH_SDKS, EVERY_KIND, THREE_KINDS
from tests.fake_provider import Reply

CUT = "Take two tablets, but never"
SECRET = "hunter2"


@pytest.mark.parametrize(
    ("kind", "finish"),
    [(name, "length") for name in EVERY_KIND] + [(name, "content_filter") for name in THREE_KINDS],
    indirect=["kind"],
)
async def test_an_answer_that_was_cut_is_marked_wherever_it_is_shown(kind, desk, finish):
    kind.provider.replies = [Reply(CUT, finish=finish), "Go on."]
    await desk.serve(kind.agent())

    cut, whole = await desk.say("How many?"), await desk.say("Never what?")

    assert (cut.state, cut.answer, cut.finish, whole.finish) == ("done", CUT, finish, "complete")
    assert (cut.usage.requests, cut.usage.tokens) == (1, 110)
    assert cut.usage.cost > 0
    assert (await events_of(desk.chat.turn(cut.id)))[-1].finish == finish
    assert [turn.finish for turn in (await desk.chat.read()).turns] == [finish, "complete"]
    assert json.loads(await desk.chat.export("json"))["turns"][0]["finish"] == finish
    assert (await desk.chat.export("markdown", through=cut.id)).partition(CUT)[2].strip()
    later = "\n".join(text for _, text in kind.provider.requests[-1].messages)
    assert later.partition(CUT)[2].lstrip().startswith("[")


@kinds(*BOTH_SDKS)
async def test_an_answer_that_was_cut_is_still_marked_after_a_wait(kind, desk):
    async def look_up() -> str:
        return "found"

    kind.provider.replies = [call("look_up"), Reply(CUT, finish="length")]
    await desk.serve(kind.agent(look_up, approval={look_up: True}))
    turn = await desk.start()
    await desk.approve(turn)

    assert (await desk.ended(turn)).finish == "length"


@kinds(*BOTH_SDKS)
async def test_a_nested_agent_that_was_cut_does_not_mark_the_answer(kind, desk):
    async def consult() -> str:
        return await kind.run(kind.agent(name="expert"), "How many?")

    kind.provider.replies = [call("consult"), Reply(CUT, finish="length"), "Ask a doctor."]
    await desk.serve(kind.agent(consult))

    result = await desk.say()
    assert (result.answer, result.finish) == ("Ask a doctor.", "complete")


@kinds(*BOTH_SDKS)
@pytest.mark.parametrize("limit", [3, 52])
async def test_an_agent_that_never_stops_calling_ends_at_max_requests(kind, desk, limit):
    async def look() -> str:
        return "nothing"

    kind.provider.replies = [lambda request: call("look")]
    await desk.serve(kind.agent(look), max_requests=limit)

    result = await desk.say()

    assert (result.error_code, result.usage.requests, len(kind.provider.requests)) == ("max_requests", limit, limit)


@kinds(*BOTH_SDKS)
async def test_a_wait_does_not_reset_max_requests(kind, desk):
    async def look() -> str:
        return "nothing"

    kind.provider.replies = [lambda request: call("look")]
    await desk.serve(kind.agent(look, approval={look: True}), max_requests=2)
    turn = await desk.start()
    await desk.approve(turn)
    await desk.approve(turn)

    assert (await desk.ended(turn)).error_code == "max_requests"
    assert len(kind.provider.requests) == 2


async def assert_only_operators_see_the_secret(desk, turn):
    assert SECRET not in await all_that_is_shown(desk.kim, turn)
    assert SECRET in await all_that_is_shown(desk.olga, turn, "Support")


async def query() -> str:
    raise RuntimeError(f"postgresql://app:{SECRET}@db")


@kinds(*BOTH_SDKS)
async def test_the_text_of_an_exception_that_fails_a_turn_is_for_operators(kind, desk):
    kind.provider.replies = [call("query"), "Hello."]
    await desk.serve(
        kind.agent(query if kind.is_pydantic else agents.function_tool(query, failure_error_function=None))
    )

    result = await desk.say()

    assert (result.error_code, result.error_detail) == ("agent_error", None)
    assert result.error
    assert SECRET in (await desk.as_operator(result).result()).error_detail
    await assert_only_operators_see_the_secret(desk, result)
    await desk.say()
    assert SECRET not in json.dumps(kind.provider.requests[-1].body)


@kinds("agents-responses")
async def test_the_text_of_an_exception_that_the_agent_survives_is_for_operators(kind, desk):
    kind.provider.replies = [call("query"), "That did not work."]
    await desk.serve(kind.agent(query))

    result = await desk.say()

    assert result.state == "done"
    assert [entry.failed for entry in (await desk.chat.log()).rows] == [True]
    await assert_only_operators_see_the_secret(desk, result)


@pytest.mark.parametrize("raiser", ["harness", "deps"])
@kinds("pydantic-chat")
async def test_the_text_of_any_other_exception_is_for_operators(kind, desk, raiser):
    async def fail(_):
        await query()

    await (desk.serve(fail) if raiser == "harness" else desk.serve(kind.agent(), deps=fail))

    result = await desk.say()

    assert result.error_code == "agent_error"
    await assert_only_operators_see_the_secret(desk, result)


@kinds(*THREE_KINDS)
@pytest.mark.parametrize("status", [200, 403, 502])
async def test_a_page_of_html_from_a_provider_is_for_operators(kind, desk, status):
    kind.provider.replies = [Reply(status=status, body=f"<html><body>Proxy password {SECRET}</body></html>")]
    await desk.serve(kind.agent(), retry_for=timedelta(seconds=0.1))

    result = await desk.say()

    assert result.state == "failed"
    assert SECRET not in await all_that_is_shown(desk.kim, result)
    if status != 200:
        assert result.error_code == {403: "provider_refused", 502: "provider_unavailable"}[status]
        assert SECRET in (await desk.as_operator(result).result()).error_detail
