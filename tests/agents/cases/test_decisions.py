"""A decision covers what was shown, and no more."""

import json

import agents
import pydantic_ai
import pytest

from tests.agents.cases.helpers import call
from tests.agents.parity.fixtures import kinds
from tests.agents.parity.kinds import BOTH_SDKS, OPENAI_AGENTS
from tests.fake_provider import Reply
from turnkeep import ask, wait_for_event


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    async def refund(amount: int) -> str:
        refunds.append(amount)
        return "refunded"

    return refund


@kinds(*BOTH_SDKS)
@pytest.mark.parametrize("asker", ["tool", "nested agent's tool"])
async def test_a_yes_to_a_small_payout_does_not_cover_a_large_one(kind, desk, asker):
    account = {"balance": 10, "paid": []}

    async def pay_out() -> str:
        amount = account["balance"]
        if await ask(f"Pay out {amount}?", ["yes", "no"]) == "yes":
            account["paid"].append(amount)
        return "settled"

    async def consult() -> str:
        return await kind.run(kind.agent(pay_out, name="cashier"), "Pay")

    kind.provider.replies = [*([] if asker == "tool" else [call("consult")]), call("pay_out"), "Done."]
    await desk.serve(kind.agent(pay_out, consult))
    turn = await desk.start()
    first = await desk.request(turn)
    account["balance"] = 9000
    await desk.olga.answer(first.id, "yes")

    second = await desk.request(turn)
    assert (first.question, first.asked_again_because) == ("Pay out 10?", None)
    assert second.question == "Pay out 9000?"
    assert second.asked_again_because
    assert account["paid"] == []
    await desk.olga.answer(second.id, "yes")
    assert await desk.answer(turn) == "Done."
    assert account["paid"] == [9000]


async def test_an_answer_does_not_cover_other_choices(desk):
    seats = ["1A", "2B"]

    async def seating(message):
        return await ask("Which seat?", seats)

    await desk.serve(seating)
    turn = await desk.start()
    first = await desk.request(turn)
    seats[0] = "9F"
    await desk.olga.answer(first.id, "1A")

    second = await desk.request(turn)
    assert second.choices == ("9F", "2B")
    assert second.asked_again_because
    await desk.olga.answer(second.id, "9F")
    assert await desk.answer(turn) == "9F"


async def test_an_answer_does_not_pass_to_the_question_that_takes_its_place(desk):
    files, deleted = ["draft", "thesis"], []

    async def tidy(message):
        deleted[:] = [name for name in files if await ask(f"Delete {name}?") == "yes"]
        return "Tidy."

    await desk.serve(tidy)
    turn = await desk.start()
    first = await desk.request(turn)
    files.remove("draft")
    await desk.olga.answer(first.id, "yes")

    second = await desk.request(turn)
    assert second.question == "Delete thesis?"
    await desk.olga.answer(second.id, "no")
    assert await desk.answer(turn) == "Tidy."
    assert deleted == []


async def test_the_same_question_twice_is_asked_twice(desk):
    async def twice(message):
        return await ask("Again?") + await ask("Again?")

    await desk.serve(twice)
    turn = await desk.start()
    for answer in ("a", "b"):
        request = await desk.request(turn)
        assert request.asked_again_because is None
        await desk.olga.answer(request.id, answer)
    assert await desk.answer(turn) == "ab"


async def test_an_event_does_not_stand_for_one_of_another_name(desk):
    awaited = ["deposit"]

    async def patient(message):
        return await wait_for_event(awaited[0])

    await desk.serve(patient)
    turn = await desk.start()
    await desk.request(turn)
    awaited[0] = "full_payment"
    await desk.olga.chat(turn.chat_id).send_event("deposit", "10")

    assert (await desk.request(turn)).name == "full_payment"


@kinds("pydantic-chat", *OPENAI_AGENTS)
@pytest.mark.parametrize("change", ["the threshold moves", "a deploy drops the flag"])
async def test_a_denial_is_final(kind, desk, refund, refunds, change):
    threshold = [5]
    policy = True if "deploy" in change else lambda arguments: arguments["amount"] > threshold[0]
    kind.provider.replies = [call("refund", amount=10), "Sorry."]
    await desk.serve(kind.agent(refund, approval={refund: policy}))
    turn = await desk.start()
    request = await desk.request(turn)
    threshold[0] = 100
    if "deploy" in change:
        await desk.serve(kind.agent(refund))
    await desk.olga.deny(request.id, "Too old.")

    assert await desk.answer(turn) == "Sorry."
    assert refunds == []
    assert "Too old." in kind.provider.requests[-1].said("tool")[0]


@kinds("pydantic-chat")
async def test_a_denial_is_final_where_the_tool_itself_asked(kind, desk, refunds):
    threshold = [5]

    async def refund(context: pydantic_ai.RunContext, amount: int) -> str:
        if amount > threshold[0] and not context.tool_call_approved:
            raise pydantic_ai.ApprovalRequired
        refunds.append(amount)
        return "refunded"

    kind.provider.replies = [call("refund", amount=10), "Sorry."]
    await desk.serve(kind.agent(refund))
    turn = await desk.start()
    request = await desk.request(turn)
    threshold[0] = 100
    await desk.olga.deny(request.id)

    assert await desk.answer(turn) == "Sorry."
    assert refunds == []


@kinds("agents-responses")
async def test_a_denial_is_final_within_an_agent_that_is_a_tool(kind, desk, refund, refunds):
    def front_desk(**options):
        return kind.agent(kind.agent(refund, name="billing", **options).as_tool("billing", "Refunds."))

    kind.provider.replies = [call("billing", input="Refund"), call("refund", amount=10), "Refused.", "Sorry."]
    await desk.serve(front_desk(approval={refund: True}))
    turn = await desk.start()
    request = await desk.request(turn)
    await desk.serve(front_desk())
    await desk.olga.deny(request.id)

    assert await desk.answer(turn) == "Sorry."
    assert refunds == []


@kinds(*BOTH_SDKS)
async def test_a_call_that_has_run_is_not_asked_about_when_the_policy_tightens(kind, desk, refund, refunds):
    threshold = [50]
    kind.provider.replies = [call("refund", amount=10), call("refund", amount=60), "Done."]
    await desk.serve(kind.agent(refund, approval={refund: lambda arguments: arguments["amount"] > threshold[0]}))
    turn = await desk.start()
    request = await desk.request(turn)
    threshold[0] = 0
    await desk.olga.approve(request.id)

    assert await desk.answer(turn) == "Done."
    assert refunds == [10, 60]


@kinds("pydantic-chat", "pydantic-anthropic")
@pytest.mark.parametrize("second_amount", [10, 9000])
async def test_an_approval_does_not_cover_a_later_call_with_the_same_id(kind, desk, refund, refunds, second_amount):
    kind.provider.replies = [*(Reply(calls=[("refund", {"amount": each})]) for each in (10, second_amount)), "Done."]
    await desk.serve(kind.agent(refund, approval={refund: True}))
    turn = await desk.start()
    await desk.approve(turn)

    second = await desk.request(turn)
    assert json.loads(second.arguments) == {"amount": second_amount}
    await desk.olga.deny(second.id)
    assert await desk.answer(turn) == "Done."
    assert refunds == [10]


@kinds("agents-chat")
@pytest.mark.parametrize("second_amount", [10, 9000])
async def test_a_call_id_that_the_sdk_has_seen_approved_runs_nothing_more(kind, desk, refund, refunds, second_amount):
    kind.provider.replies = [*(Reply(calls=[("refund", {"amount": each})]) for each in (10, second_amount)), "Done."]
    await desk.serve(kind.agent(refund, approval={refund: True}))
    turn = await desk.start()
    await desk.approve(turn)

    await desk.open_requests(turn)
    assert refunds == [10]


@kinds(*BOTH_SDKS)
async def test_twin_calls_are_decided_one_by_one(kind, desk, refund, refunds):
    kind.provider.replies = [Reply(calls=[("refund", {"amount": 10})] * 2), "Done."]
    await desk.serve(kind.agent(refund, approval={refund: True}))
    turn = await desk.start()
    first, second = await desk.open_requests(turn)
    await desk.olga.deny(first.id)
    await desk.olga.approve(second.id)

    assert await desk.answer(turn) == "Done."
    assert refunds == [10]


@kinds("pydantic-chat", *OPENAI_AGENTS)
async def test_renaming_an_agent_repeats_nothing(kind, desk, refund, refunds):
    charges = []

    async def charge() -> str:
        charges.append(1)
        return "charged"

    def clerk(name):
        return kind.agent(charge, refund, approval={refund: True}, name=name)

    kind.provider.replies = [call("charge"), call("refund", amount=10), "Done."]
    await desk.serve(clerk("Clerk"))
    turn = await desk.start()
    request = await desk.request(turn)
    await desk.serve(clerk("Shop assistant"))
    await desk.olga.approve(request.id)

    assert await desk.answer(turn) == "Done."
    assert (charges, refunds, len(kind.provider.requests)) == ([1], [10], 3)


@kinds("agents-responses")
@pytest.mark.parametrize("reached_by", ["handoff", "as_tool"])
async def test_renaming_a_specialist_repeats_nothing(kind, desk, refund, refunds, reached_by):
    def front_desk(name):
        approval = {refund: lambda arguments: arguments["amount"] > 5}
        specialist = kind.agent(refund, approval=approval, name=name, instructions="Give refunds.")
        if reached_by == "handoff":
            return kind.agent(handoffs=[agents.handoff(specialist, tool_name_override="billing")])
        return kind.agent(specialist.as_tool("billing", "Refunds."))

    reach = call("billing") if reached_by == "handoff" else call("billing", input="Refund")
    kind.provider.replies = [reach, call("refund", amount=1), call("refund", amount=10), "Done."]
    await desk.serve(front_desk("Billing"))
    turn = await desk.start()
    request = await desk.request(turn)
    await desk.serve(front_desk("Payments"))
    await desk.olga.approve(request.id)

    assert await desk.answer(turn) == "Done."
    assert refunds == [1, 10]
    assert len(kind.provider.requests) == (4 if reached_by == "handoff" else 5)


@kinds(*BOTH_SDKS)
async def test_new_instructions_for_a_nested_agent_repeat_none_of_its_tools(kind, desk, refund, refunds):
    def front_desk(instructions):
        async def consult() -> str:
            return await kind.run(kind.agent(refund, ask, name="billing", instructions=instructions), "Refund")

        return kind.agent(consult)

    def next_step(request):
        steps = [call("refund", amount=10), call("ask", question="Tell them?", choices=[]), "Done."]
        return steps[len(request.said("call")) if "Refund" in request.said("user") else -1]

    kind.provider.replies = [call("consult"), next_step]
    await desk.serve(front_desk("Be brief."))
    turn = await desk.start()
    request = await desk.request(turn)
    await desk.serve(front_desk("Be brief and kind."))
    await desk.olga.answer(request.id, "yes")

    await desk.open_requests(turn)
    assert refunds == [10]
    assert (await desk.ended(turn)).error_code in (None, "agent_changed")


@kinds(*BOTH_SDKS)
@pytest.mark.parametrize("change", ["a finished tool is gone", "the kind is another"])
async def test_a_turn_that_a_deploy_makes_impossible_to_follow_fails(kind, desk, refund, refunds, change):
    charges = []

    async def charge() -> str:
        charges.append(1)
        return "charged"

    script = [call("charge"), call("refund", amount=10)]
    kind.provider.replies = [*script, *script, "Done."]
    await desk.serve(kind.agent(charge, refund, approval={refund: True}))
    turn = await desk.start()
    request = await desk.request(turn)
    if change == "the kind is another":
        await desk.serve(kind.other_sdk().agent(charge, refund, approval={refund: True}))
    else:
        await desk.serve(kind.agent(refund, approval={refund: True}))
    await desk.olga.approve(request.id)

    result = await desk.ended(turn)
    assert (result.state, result.error_code) == ("failed", "agent_changed")
    assert (charges, refunds, len(kind.provider.requests)) == ([1], [], 2)
