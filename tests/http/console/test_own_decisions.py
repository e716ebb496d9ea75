import pytest
from playwright.async_api import expect

from tests.system import said


@pytest.mark.slow
async def test_a_guest_approves_their_own_call_and_answers_a_question_by_message(console, acme):
    await acme.put_person("gus", role="guest", content=True)
    chat = await said(acme.as_person("gus"), "refund 42", "trusting")
    tab = await console("gus", chat.id)
    await expect(tab.rows).to_contain_text("Waiting for you")
    await expect(tab.button("Share")).to_have_count(0)
    await tab.button("Approve").click()
    await expect(tab.answers).to_have_text("Result: refunded 42")

    await tab.say("ask colour")
    await expect(tab.button("Blue")).to_be_visible()
    operator = await console("olga", approvals=True)
    await expect(operator.cards).to_contain_text("Waiting for gus.")
    await expect(operator.main).not_to_contain_text("colour")

    await tab.say("blue")
    await expect(tab.answers.last).to_have_text("Result: Blue")
    await expect(tab.cards.last).to_contain_text("Your answer: Blue")
    await expect(tab.turns).to_have_count(2)
    await expect(tab.unsent).to_have_count(0)
    await expect(tab.page.get_by_role("alert")).to_have_count(0)


async def test_a_wait_for_a_workflow_is_shown_as_nobodys_to_decide(console, kim):
    chat = await said(kim, "Ship it", "shipper")
    tab = await console("kim", chat.id)
    await expect(tab.cards).to_contain_text("shipper waits for the workflow Ship-")
    await expect(tab.cards).to_contain_text("It goes on when the workflow ends.")
    await chat.stop()
