"""Three people, each in a browser of their own."""

import pytest
from playwright.async_api import expect

from tests.system import said


@pytest.mark.slow
async def test_a_share_is_given_used_and_lost_while_looking(console, kim):
    chat = await said(kim, "About marzipan")
    owner, guest = await console("kim", chat.id), await console("lee", chat.id)
    await expect(guest.main).to_contain_text("Ask kim to share it")
    await expect(guest.page.get_by_label("Reason")).to_have_count(0)

    await owner.button("Share").click()
    await owner.dialog.get_by_label("Name").fill("lee")
    await owner.page.keyboard.press("Enter")
    await expect(owner.dialog).to_contain_text("Can read and reply")
    await guest.refresh()
    await guest.say("hold forever")
    await expect(guest.answers.nth(1)).to_have_text("Thinking")
    await guest.refresh()
    await expect(guest.rows.get_by_label("Shared with you")).to_be_visible()

    await owner.button("Remove lee").click()
    await expect(owner.dialog).to_contain_text("shared with nobody")
    await guest.refresh()
    await expect(guest.main).to_contain_text("You no longer have access")
    await expect(guest.page.locator("body")).not_to_contain_text("marzipan")

    await owner.button("Create a link").click()
    asked = []
    guest.page.on("request", lambda request: asked.append(request.url))
    await guest.page.goto(await owner.dialog.get_by_label("Link", exact=True).input_value())
    await expect(guest.main).to_contain_text("This link lets you read")
    await expect(guest.answers.first).to_have_text("Echo: About marzipan")
    assert asked and not any("tkl_" in url for url in asked)
    await chat.stop()


async def test_an_operator_approves_a_tool_and_reads_with_a_reason(console):
    owner, operator = await console("kim"), await console("olga")
    await owner.say("refund marzipan")
    await expect(owner.main).to_contain_text("Waiting for an operator")
    await expect(owner.button("Approve")).to_have_count(0)

    await operator.page.get_by_role("link", name="Approvals").click()
    await expect(operator.page.locator(".request pre")).to_contain_text("marzipan")
    await operator.button("Approve").click()
    await expect(owner.answers).to_have_text("Result: refunded marzipan")
    await expect(operator.main).to_contain_text("Nothing is waiting")

    await operator.choose("Open a chat by ID", menu="Account")
    await operator.dialog.get_by_label("Chat ID").fill("chats/42")
    await operator.button("Open").click()
    await expect(operator.dialog).to_contain_text("neither a chat's ID nor its address")
    await operator.dialog.get_by_label("Chat ID").fill(f" {owner.page.url} ")
    await operator.button("Open").click()
    await expect(operator.main).to_contain_text("This chat is private")
    await expect(operator.main).not_to_contain_text("marzipan")
    await operator.page.get_by_label("Reason").fill("苦情 <b>881</b>")
    async with operator.failing(f"**/chats/{owner.chat_id}?*"):
        await operator.button("Read this chat").click()
        await expect(operator.main.get_by_role("alert")).to_contain_text("The chat could not be read.")
    await operator.refresh()
    await expect(operator.answers).to_have_text("Result: refunded marzipan")
    await expect(operator.input).to_have_count(0)

    await owner.choose("Who read this chat")
    await expect(owner.dialog.get_by_role("listitem")).to_contain_text(["olga"])
    await expect(owner.dialog).to_contain_text("苦情 <b>881</b>")


@pytest.mark.slow
async def test_shares_say_what_they_give_and_are_removed_side_by_side(console, acme, kim):
    await acme.put_person("rita", role="reader", content=True)
    chat = await said(kim)
    for name in ("lee", "rita"):
        await chat.share(person=name)
    tab = await console("kim", chat.id)
    await tab.button("Share").click()
    rows = tab.dialog.get_by_role("listitem")
    await expect(rows).to_contain_text(["Can read and reply ·", "Can read ·"])

    await tab.dialog.get_by_label("Name").fill("Lea")
    await tab.page.keyboard.press("Enter")
    await expect(tab.dialog.get_by_role("alert")).to_have_text(
        "There is no person named “Lea”. Check the spelling and capitals."
    )

    async with tab.holding("**/unshare"):
        await tab.button("Remove lee").click()
        await tab.button("Remove rita").click()
    await expect(tab.dialog).to_contain_text("shared with nobody")

    await tab.button("Create a link").click()
    first = await tab.dialog.get_by_label("Link", exact=True).input_value()
    await tab.button("Create another link").click()
    await expect(rows).to_have_count(2)
    second = await tab.dialog.get_by_label("Link", exact=True).input_value()
    await tab.button(f"Remove Link ending in {first[-6:]}").click()
    await expect(rows).to_contain_text([f"Link ending in {second[-6:]}"])
    await expect(rows).to_have_count(1)
    assert [share.name[:6] for share in await chat.shares()] == [second[-6:]]


async def test_people_are_offered_only_what_their_role_and_permission_allow(console, acme, kim):
    await acme.put_person("kim", role="reader")
    tab = await console("kim")
    await expect(tab.main).to_contain_text("As a reader")
    await expect(tab.input).to_have_count(0)

    await acme.put_person("kim", role="member", content=False)
    await tab.refresh()
    await expect(tab.main).to_contain_text("You can start a chat, but not see its answer")
    await tab.say("hold forever")
    await tab.button("Stop").click()
    await expect(tab.main.locator(".pairs")).to_contain_text("Stopped")
    await expect(tab.body).not_to_contain_text("hold forever")
    await expect(tab.button("Share")).to_have_count(0)
    await tab.choose("Who has access")
    await expect(tab.dialog).to_contain_text("Sharing takes the content permission")
