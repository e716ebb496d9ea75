import asyncio

import pytest

from tests.scripted import Script
from tests.services.access.helpers import every_row, listed, on_both_databases, refusal
from tests.system import eventually, running, unique
from turnkeep import Budget, Refused, wait_for_event
from turnkeep.core.usage import Amount
from turnkeep.worker import App
from turnkeep.workflows import conversation


def waiting_app(script):
    async def dispatcher(gate):
        script.open(f"reached {gate}")
        await script.reached(f"past {gate}")
        return await wait_for_event("packed") + ", " + await wait_for_event("sent")

    app = App([script.agent("support"), dispatcher])
    app.add(script.agent("thrifty"), budget=Budget(tokens=1))
    return app


@pytest.fixture(scope="module")
async def waiting_system(settings_on):
    script = Script()
    script.open("reached past now")
    async with running(settings_on("sqlite"), waiting_app(script), script) as system:
        yield system


@pytest.fixture
def system(request, database):
    return request.getfixturevalue("waiting_system" if database == "sqlite" else "postgres_system")


@pytest.fixture
def olga(acme):
    return acme.as_person("olga")


async def waiting(session, message, agent="support"):
    turn = await session.start(agent, message)
    assert (await turn.settled()).state == "waiting"
    [request] = (await session.requests(chat=turn.chat_id)).rows
    return turn, request.id


@on_both_databases
async def test_the_tenants_requests_show_details_to_deciders_alone(acme, kim, lee, olga):
    refund, _ = await waiting(kim, "refund 7")
    await waiting(lee, "ask Paint")
    approval, question = await every_row(olga.requests, limit=1)
    assert (approval.kind, approval.name, approval.arguments) == ("approval", "refund", '{"note": "7"}')
    assert (question.kind, question.question, question.choices) == ("question", "Which one? Paint", ("Red", "Blue"))
    assert [(r.id, r.may_decide, r.arguments, r.question, r.choices) for r in (await kim.requests()).rows] == [
        (request.id, False, None, None, ()) for request in (approval, question)
    ]

    await olga.approve(approval.id)
    assert (await refund.result()).answer == "Result: refunded 7"
    assert (await olga.requests()).rows == [question]
    assert await refusal(olga.chat(refund.chat_id).read()) == "reason_required"
    assert await listed(olga) == []


@on_both_databases
async def test_of_two_decisions_at_once_one_counts(acme, kim, olga):
    turn, request = await waiting(kim, "refund 7")
    codes = await asyncio.gather(refusal(olga.approve(request)), refusal(acme.as_person("ada").deny(request, "No")))
    assert set(codes) == {None, "already_decided"}
    approved = codes[0] is None
    assert (await turn.result()).answer == f"Result: {'refunded 7' if approved else 'The request was denied. No'}"
    [record] = (await acme.audit(event="request.decided")).rows
    assert (record.actor, record.details["approved"]) == ("olga" if approved else "ada", approved)


async def test_stopping_a_waiting_turn_closes_its_request(kim, olga):
    turn, request = await waiting(kim, "refund 7")
    await turn.stop()
    assert (await olga.requests()).rows == []
    assert await refusal(olga.approve(request)) == "already_decided"
    assert (await turn.result()).state == "cancelled"


@on_both_databases
async def test_a_turn_whose_sender_is_removed_while_it_waits_does_not_go_on_as_their_namesake(acme, kim, olga):
    turn, request = await waiting(kim, "refund 7")
    await kim.chat(turn.chat_id).share(person="lee")
    await acme.remove_person("kim")
    await acme.put_person("kim", content=True)
    assert (await olga.requests()).rows[0].sender_removed
    assert await refusal(olga.approve(request)) == "forbidden"
    await olga.deny(request)
    chat = acme.as_person("lee").chat(turn.chat_id)
    result = await chat.turn(turn.id).result()
    assert (result.state, result.error) == ("failed", "Its sender was removed while the turn waited.")
    assert "refunded" not in repr((await chat.log()).rows)


async def test_a_removed_senders_question_or_event_can_only_be_denied(acme, kim, olga):
    (asking, question), (awaiting, event) = await waiting(kim, "ask Paint"), await waiting(kim, "now", "dispatcher")
    await acme.remove_person("kim")
    assert await refusal(olga.answer(question, "Red")) == "forbidden"
    assert await refusal(olga.chat(awaiting.chat_id).send_event("packed")) == "forbidden"
    for turn, request in ((asking, question), (awaiting, event)):
        await olga.deny(request)
        assert (await olga.chat(turn.chat_id).turn(turn.id).settled()).error_code == "access_lost"


@on_both_databases
async def test_requests_named_by_id_say_who_asked_and_who_decided(system, acme, kim, olga):
    turns, ids = zip(*[await waiting(kim, f"refund {number}") for number in range(4)], strict=True)
    await olga.approve(ids[0])
    await acme.as_person("ada").deny(ids[1])
    await turns[2].stop()
    with pytest.raises(Refused, match="denied already, by ada"):
        await olga.approve(ids[1])

    rows = (await olga.requests(ids=[each.upper() for each in ids])).rows
    assert [(row.sender, row.state, row.decided_by, bool(row.arguments)) for row in rows] == [
        ("kim", "approved", "olga", False),
        ("kim", "denied", "ada", False),
        ("kim", "closed", None, False),
        ("kim", "open", None, True),
    ]
    views = (await acme.audit(event="conversation.view")).rows
    assert [record.chat_id for record in views if record.actor == "olga"] == [turns[3].chat_id]
    assert (await (await system.tenant()).as_person("olga").requests(ids=ids)).rows == []
    assert [await refusal(olga.requests(ids=bad)) for bad in (ids[0], ids * 51)] == ["invalid", "too_large"]


async def test_a_budget_request_gives_its_amounts(kim, olga):
    turn, request = await waiting(kim, "tool 7", "thrifty")
    await olga.grant(request, tokens=2)
    spent = (await turn.settled()).usage.tokens
    [budget] = [row.budget for row in (await olga.requests()).rows]
    assert (budget.spent, budget.limit, budget.grant) == (Amount(spent, None), Amount(3, None), Amount(1, None))


async def test_a_question_takes_one_of_its_choices_however_it_is_typed(kim, olga):
    turn, request = await waiting(kim, "ask Paint")
    for wrong in (olga.answer(request, "Green"), olga.answer(request, " "), olga.approve(request), olga.deny(request)):
        assert await refusal(wrong) == "invalid"
    assert await refusal(kim.answer(request, "Green")) == "forbidden"
    await olga.answer(request.upper(), " blue\n")
    assert (await turn.result()).answer == "Result: Blue"


async def test_an_answer_or_a_grant_sent_to_the_wrong_request_approves_nothing(kim, olga):
    _, approval = await waiting(kim, "refund 7")
    _, budget = await waiting(kim, "tool 7", "thrifty")
    _, event = await waiting(kim, "now", "dispatcher")
    for request in (approval, budget, event):
        assert [await refusal(olga.answer(request, text)) for text in ("No", "")] == ["invalid"] * 2
    for request in (approval, event):
        assert [await refusal(olga.grant(request, tokens=tokens)) for tokens in (100, None)] == ["invalid"] * 2
    assert await refusal(olga.approve(event)) == "invalid"
    assert [request.id for request in (await olga.requests()).rows] == [approval, budget, event]


async def test_a_wait_for_budget_or_an_event_is_for_nobody_in_particular(olga):
    spender, request = await waiting(olga, "tool 7", "thrifty")
    await waiting(olga, "now", "dispatcher")
    assert [row.state for row in (await olga.list()).rows] == ["waiting", "waiting"]
    await olga.grant(request, tokens=10_000)
    assert (await spender.result()).answer == "Result: found 7"


async def test_an_event_that_comes_early_is_kept_for_its_turn(system, kim, olga):
    gate = unique("gate")
    turn = await kim.start("dispatcher", gate)
    chat = olga.chat(turn.chat_id)
    await system.script.reached(gate)
    await chat.send_event("sent", "Tuesday")
    system.script.open(f"reached past {gate}")
    await turn.settled()
    assert [request.name for request in (await olga.requests()).rows] == ["packed"]
    await chat.send_event("packed", {"boxes": 2})
    assert (await turn.result()).answer == '{"boxes": 2}, Tuesday'
    assert await refusal(chat.send_event("sent")) == "not_found"


async def test_a_wait_holds_no_worker_and_outlasts_continue_as_new_and_a_restart(new_settings, monkeypatch):
    monkeypatch.setattr(conversation, "RUN_EVENTS", 20)
    settings = new_settings()
    async with running(settings) as system:
        acme = await system.tenant()
        turn, request = await waiting(acme.as_person("kim"), "refund 7")

        async def continued_as_new():
            await acme.as_person("kim").chat(turn.chat_id).mark_read()
            return len(await system.runs(system.workflow(turn.chat_id).id)) > 1

        await eventually(continued_as_new)
        assert not (await system.workflow(turn.chat_id).describe()).raw_description.pending_activities

    async with running(settings) as system:
        acme = system.chats.tenant(acme.name)
        await acme.as_person("olga").approve(request)
        assert (await acme.as_person("kim").chat(turn.chat_id).turn(turn.id).result()).answer == "Result: refunded 7"
        assert len(system.script.requests) == 1
