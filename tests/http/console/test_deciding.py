from playwright.async_api import expect


async def test_an_operator_answers_denies_grants_and_sends_an_event(console, acme, kim):
    asks = {"Choice": ("support", "ask size"), "Question": ("curious", "Why?"), "Approval": ("support", "refund 42")}
    asks |= {"Budget": ("thrifty", "tool order"), "Event": ("waiter", "Wait")}
    turns = {kind: await kim.start(agent, message) for kind, (agent, message) in asks.items()}
    for turn in turns.values():
        await turn.settled()
    tab = await console("olga")
    await tab.page.get_by_role("link", name="Approvals").click()

    await tab.button("Blue").click()
    assert (await turns["Choice"].result()).answer == "Result: Blue"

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

    [first] = (await kim.requests()).rows
    async with tab.page.expect_response("**/grant"):
        await tab.button("Grant as much again").click()
    assert (await turns["Budget"].settled()).state == "waiting", "one more token is not enough"
    [second] = (await kim.requests()).rows
    assert second.id != first.id
    await acme.as_person("olga").grant(second.id, tokens=5000)
    assert (await turns["Budget"].result()).answer == "Result: found order"
    await tab.refresh()
    await expect(tab.main).to_contain_text("Nothing is waiting")
