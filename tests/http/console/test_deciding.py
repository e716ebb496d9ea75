import pytest
from playwright.async_api import expect

from tests.http.console.page import middle_of
from tests.system import said

WATCH_FOR_A_CARD = """() => new MutationObserver((_, watcher) => {
  const button = document.querySelector(".request button");
  if (button) window.cardCameDisabled = (watcher.disconnect(), button.matches(":disabled"));
}).observe(document.body, {childList: true, subtree: true})"""


async def refunds(kim, count):
    for number in range(count):
        await said(kim, f"refund {number}")
    return (await kim.requests()).rows


@pytest.mark.slow
async def test_an_operator_answers_denies_grants_and_sends_an_event(console, acme, kim):
    asks = {"Choice": ("support", "ask size"), "Question": ("curious", "Why?"), "Approval": ("support", "refund 42")}
    asks |= {"Budget": ("thrifty", "tool order"), "Event": ("waiter", "Wait")}
    turns = {kind: await kim.start(agent, message) for kind, (agent, message) in asks.items()}
    for turn in turns.values():
        await turn.settled()
    tab = await console("olga", approvals=True)
    await expect(tab.cards).to_contain_text(["Asked by kim"] * 5)

    await tab.button("Blue").click()
    assert (await turns["Choice"].result()).answer == "Result: Blue"
    await expect(tab.cards.first).to_contain_text("Answered by olga")
    await expect(tab.cards.first).to_be_focused()

    await tab.page.get_by_label("Your answer").fill("Because")
    await tab.button("Answer").click()
    assert (await turns["Question"].result()).answer == "Because"

    await tab.page.get_by_label("Note, if you deny").fill("Too late")
    await tab.page.keyboard.press("Enter")
    denied = (await turns["Approval"].result()).answer
    assert "Too late" in denied and "refunded" not in denied

    await tab.page.get_by_label("Payload").fill("in full")
    await tab.button("Send the event").click()
    assert (await turns["Event"].result()).answer == "in full"

    [first] = (await acme.as_person("olga").requests()).rows
    amounts = [f"{first.budget.spent.tokens} tokens", "1 token", "1 token"]
    await expect(tab.page.get_by_role("article", name="Budget").locator("dd")).to_have_text(amounts)
    async with tab.page.expect_response("**/grant"):
        await tab.button("Grant").click()
    assert (await turns["Budget"].settled()).state == "waiting", "one more token is not enough"
    [second] = (await kim.requests()).rows
    assert second.id != first.id
    await acme.as_person("olga").grant(second.id, tokens=5000)
    assert (await turns["Budget"].result()).answer == "Result: found order"
    await tab.refresh()
    await expect(tab.main).to_contain_text("Nothing is waiting")
    await tab.button("Clear decided").click()
    await expect(tab.cards).to_have_count(0)


@pytest.mark.slow
async def test_a_click_decides_only_the_card_that_was_looked_at(console, acme, kim):
    first, second, third, fourth = await refunds(kim, 4)
    tab, ada = await console("olga", approvals=True, viewport={"width": 900, "height": 1000}), acme.as_person("ada")
    mouse = tab.page.mouse

    await mouse.move(*await middle_of(tab.button("Approve").first))
    for click_count in (1, 2):
        await mouse.down(click_count=click_count)
        await mouse.up(click_count=click_count)
        await expect(tab.cards.first).to_contain_text("Approved by olga")

    aim, last_place = await middle_of(tab.button("Approve").first), await tab.cards.last.bounding_box()
    await ada.deny(second.id)
    await acme.erase(chat=first.chat_id)
    await tab.refresh()
    await expect(tab.cards.nth(1)).to_contain_text("Denied by ada")
    await expect(tab.cards.first).to_have_text("This request was erased, or has expired.")
    await mouse.click(*aim)
    assert await tab.cards.last.bounding_box() == last_place

    async with tab.holding("**/deny") as held:
        await tab.button("Deny").first.click()
        await ada.approve(third.id)
        await (await held.get()).fallback()
    await expect(tab.cards.nth(2)).to_contain_text("Approved by ada. Your decision came too late, and did not count.")
    assert [request.id for request in (await kim.requests()).rows] == [fourth.id]

    await acme.remove_person("kim")
    await tab.refresh()
    await expect(tab.cards.last).to_contain_text("kim is no longer a member")
    await expect(tab.button("Approve")).to_have_count(0)
    await tab.button("Deny").click()
    await expect(tab.cards.last).to_contain_text("Denied by olga")
    await expect(tab.cards.nth(2)).to_contain_text("Approved by ada. Your decision came too late")

    seen = [record.chat_id for record in (await acme.audit(event="conversation.view")).rows if record.actor == "olga"]
    assert sorted(seen) == sorted(each.chat_id for each in (first, second, third, fourth)), "one record for each"


async def test_in_a_chat_a_card_takes_no_click_as_it_appears_and_its_outcome_stays(console, acme):
    chat = await said(acme.as_person("olga"))
    tab = await console("olga", chat.id)
    await tab.page.evaluate(WATCH_FOR_A_CARD)
    await tab.say("refund 42")
    await expect(tab.cards).to_have_count(1)
    assert await tab.page.evaluate("cardCameDisabled") is True
    await tab.button("Approve").click()
    await expect(tab.answers.nth(1)).to_have_text("Result: refunded 42")
    await expect(tab.cards).to_contain_text("Approved by olga")
