"""Approvals and questions that are put to whoever sent the turn."""

import pytest
from agents import function_tool
from pydantic_ai import Tool

from tests.scripted import Script
from tests.services.access.helpers import on_both_databases, refusal
from tests.system import answer, running
from turnkeep import File, ask
from turnkeep.core.refusals import Misconfigured
from turnkeep.worker import App

EVERYONE = ["guest", "member"]


async def tailor(message):
    return f"{await ask('Which size?', ['S', 'M'], to='sender')} for {await ask('Who for?', to='sender')}"


def shop_app(script):
    app = App()
    app.add(script.agent("shop"), allow=EVERYONE, decided_by={"refund": "sender"})
    app.add(script.agent("strict"), allow=EVERYONE)
    app.add(script.agent("open"), allow=EVERYONE, decided_by="sender")
    app.add(tailor, allow=EVERYONE)
    return app


@pytest.fixture(scope="module")
async def sqlite_system(settings_on):
    async with running(settings_on("sqlite"), shop_app(Script())) as system:
        yield system


@pytest.fixture(scope="module")
async def postgres_system(settings_on):
    async with running(settings_on("postgres"), shop_app(Script())) as system:
        yield system


@pytest.fixture
async def ann(acme):
    return await acme.sign_in("ann")


@pytest.fixture
def olga(acme):
    return acme.as_person("olga")


async def waiting(session, agent, message="Hello", **options):
    turn = await session.start(agent, message, **options)
    assert (await turn.settled()).state == "waiting"
    return turn, session.chat(turn.chat_id)


@on_both_databases
@pytest.mark.parametrize("name", ["ann", "kim"])
async def test_only_the_sender_sees_and_decides_what_is_put_to_them(acme, ann, lee, olga, name):
    sender, bob = acme.as_person(name), await acme.sign_in("bob")
    turn, chat = await waiting(sender, "shop", "refund A-17")
    assert (await chat.facts()).state == (await sender.list()).rows[0].state == "waiting_for_you"
    assert (await olga.chat(chat.id).facts()).state == "waiting"
    [own], [listed] = (await sender.requests(mine=True)).rows, (await olga.requests()).rows
    assert (own.to, own.may_decide, "A-17" in own.arguments) == ("sender", True, True)
    assert (listed.to, listed.sender, listed.may_decide, listed.arguments) == ("sender", name, False, None)
    for other, code in ((bob, "not_found"), (lee, "forbidden"), (olga, "forbidden")):
        assert other is olga or not (await other.requests(ids=[own.id])).rows
        assert not (await other.requests(mine=True)).rows
        assert await refusal(other.approve(own.id)) == code
    assert await refusal(chat.send("Yes")) == "busy"
    await sender.approve(own.id)
    assert (await turn.result()).answer == "Result: refunded A-17"
    assert (await chat.facts()).state == "done"


@pytest.mark.parametrize(("agent", "message"), [("strict", "refund A-17"), ("shop", "ask now")])
async def test_what_is_put_to_operators_is_hidden_from_a_guest(ann, olga, agent, message):
    _, chat = await waiting(ann, agent, message)
    [request] = (await olga.requests()).rows
    assert ((await chat.facts()).state, (await olga.chat(chat.id).facts()).state) == ("waiting", "waiting_for_you")
    assert not (await ann.requests(ids=[request.id])).rows
    assert await refusal(ann.approve(request.id)) == "not_found"
    assert await refusal(chat.send("Red")) == "busy"


@on_both_databases
@pytest.mark.parametrize("by_signal", [False, True])
async def test_a_message_answers_the_open_question_once_and_returns_the_turn_that_asked(ann, by_signal):
    turn, chat = await waiting(ann.by_signal if by_signal else ann, "tailor")
    [question] = (await ann.requests()).rows
    for _ in range(2):  # the repeat must not answer the second question
        again = await chat.send(" m", turn_id="size")
        assert (await again.settled()).state == "waiting" and again.id == turn.id
    assert await refusal(ann.chat(chat.id).send("S", turn_id="size")) == "already_exists"
    assert await answer(chat.send("Bob")) == "M for Bob"
    assert (await (await chat.send(" m", turn_id="size")).result()).id == turn.id
    assert (await chat.facts()).turn_count == 1
    [answered] = (await ann.requests(ids=[question.id])).rows
    assert (answered.question, answered.answer) == ("Which size?", "M")


async def test_a_message_that_cannot_be_the_answer_says_why_and_leaves_the_question_open(kim, lee):
    turn, chat = await waiting(kim, "open", "ask now")
    await chat.share(person="lee")
    assert await refusal(chat.send("Green")) == "invalid"
    assert await refusal(chat.send("Red", files=[File(b"A swatch")])) == "invalid"
    assert await refusal(lee.chat(chat.id).send("Red")) == "busy"
    assert (await chat.facts()).state == "waiting_for_you"
    assert await answer(chat.send("Never mind", if_busy="interrupt")) == "Echo: Never mind"
    assert (await turn.result()).state == "cancelled"


async def test_a_sender_who_lost_the_chat_cannot_decide_and_is_shown_nothing(kim, lee, ann):
    _, chat = await waiting(kim, "open", "ask now")
    for other, code in ((lee, "forbidden"), (ann, "not_found")):
        await chat.share(person=other.actor.name)
        await (await other.chat(chat.id).send("refund A-17", if_busy="interrupt")).settled()
        [request] = (await other.requests(mine=True)).rows
        await chat.unshare(person=other.actor.name)
        assert "A-17" not in repr(await other.requests())
        assert await refusal(other.approve(request.id)) == code


async def test_operators_dismiss_the_request_of_a_sender_who_was_removed(acme, ann, olga):
    turn, _ = await waiting(ann, "shop", "refund A-17")
    await acme.remove_person("ann")
    [request] = (await olga.requests()).rows
    assert (request.may_decide, request.arguments) == (True, None)
    assert await refusal(olga.approve(request.id)) == "forbidden"
    await olga.deny(request.id)
    assert (await (await olga.turn(turn.id)).settled()).error_code == "access_lost"


async def test_a_one_off_jobs_requests_go_to_operators(kim, olga):
    await waiting(kim, "shop", "refund A-17", trigger="routine")
    [request] = (await olga.requests()).rows
    assert (request.to, request.may_decide) == ("operators", True)


def test_a_model_that_has_ask_as_a_tool_cannot_choose_who_answers():
    schemas = Tool(ask).tool_def.parameters_json_schema, function_tool(ask).params_json_schema
    assert [set(schema["properties"]) for schema in schemas] == [{"question", "choices"}] * 2


@pytest.mark.parametrize("decided_by", ["customer", {"refund": "me"}, ["sender"], None])
def test_an_unknown_decider_is_refused_at_once(decided_by):
    with pytest.raises(Misconfigured, match="decided_by="):
        App().add(tailor, decided_by=decided_by)
