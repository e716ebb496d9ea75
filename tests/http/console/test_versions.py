import pytest
from playwright.async_api import expect

from tests.system import answer, said


@pytest.mark.slow
async def test_a_turn_is_edited_regenerated_and_switched_back(console, kim):
    chat = await said(kim, "Order 42")
    await answer(chat.send("Thanks"))
    await chat.share(person="lee")
    tab, versions = await console("kim", chat.id), "[aria-label=Versions]"

    await tab.button("Edit your message").first.click()
    await expect(tab.dialog.get_by_label("New message")).to_have_value("Order 42")
    await tab.dialog.get_by_label("New message").fill("Order 43")
    await tab.dialog.get_by_role("button", name="Send").click()
    await expect(tab.answers).to_have_text(["Echo: Order 43"])
    await expect(tab.dialog).to_have_count(0)
    await tab.button("Regenerate").dblclick()
    await expect(tab.page.locator(versions)).to_have_text("3 / 3")

    await expect(tab.button("Previous version")).to_be_enabled()
    async with tab.holding("**/switch"):
        await tab.button("Previous version").dblclick()
    await expect(tab.answers).to_have_text(["Echo: Order 42", "Echo: Thanks"])
    await expect(tab.page.locator(versions)).to_have_text("1 / 3")
    await expect(tab.button("Previous version")).to_be_focused()

    other = await console("lee", chat.id)
    await expect(other.button("Regenerate")).to_have_count(2)
    await expect(other.button("Edit your message")).to_have_count(0)
    await other.button("Next version").click()
    await expect(tab.answers).to_have_text(["Echo: Order 43"])
