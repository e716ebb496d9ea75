"""Three people, each in a browser of their own."""

from playwright.async_api import expect

from tests.system import said


async def test_a_share_is_given_used_and_lost_while_looking(console, kim):
    chat = await said(kim, "About marzipan")
    owner, guest = await console("kim", chat.id), await console("lee", chat.id)
    await expect(guest.main).to_contain_text("Ask kim to share it")
    await expect(guest.page.get_by_label("Reason")).to_have_count(0)

    await owner.button("Share").click()
    await owner.dialog.get_by_label("Name").fill("lee")
    await owner.page.keyboard.press("Enter")
    await guest.say("hold forever")
    await expect(guest.answers.nth(1)).to_have_text("Thinking")
    await expect(guest.rows.get_by_label("Shared with you")).to_be_visible()

    await owner.button("Remove lee").click()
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
    await operator.dialog.get_by_label("Chat ID").fill(f" {owner.chat_id.upper()} ")
    await operator.button("Open").click()
    await expect(operator.main).to_contain_text("This chat is private")
    await expect(operator.main).not_to_contain_text("marzipan")
    await operator.page.get_by_label("Reason").fill("苦情 <b>881</b>")
    await operator.button("Read this chat").click()
    await expect(operator.answers).to_have_text("Result: refunded marzipan")
    await expect(operator.input).to_have_count(0)

    await owner.choose("Who read this chat")
    await expect(owner.dialog.get_by_role("listitem")).to_contain_text(["olga"])
    await expect(owner.dialog).to_contain_text("苦情 <b>881</b>")
