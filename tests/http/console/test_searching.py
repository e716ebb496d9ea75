import pytest
from playwright.async_api import expect

from tests.system import said


@pytest.mark.slow
async def test_a_search_leads_to_its_turn_and_its_words_are_in_no_address(console, acme, kim, lee):
    messages = [f"Turn {number}" for number in range(25)]
    messages[2] = "The <i>crème</i> brûlée"
    chat = await kim.import_chat(
        "support", [{"role": role, "content": text} for text in messages for role in ("user", "assistant")]
    )
    await chat.mark("archive")
    await said(lee, "Crème of someone else")
    tab, asked = await console("kim"), []
    tab.page.on("request", lambda request: asked.append(request.url))
    box, results = tab.page.get_by_role("searchbox"), tab.page.get_by_label("Results").get_by_role("link")

    await tab.page.get_by_role("link", name="Search").click()
    await box.fill("🎂")
    await expect(tab.main).to_contain_text("Type a letter or a digit")
    await box.fill("nowhere")
    await expect(tab.main).to_contain_text("No chat has all of these words")
    await box.fill("CREME bru")
    await expect(results).to_contain_text(messages[2])
    await expect(results).to_contain_text("Archived")
    await box.press("ArrowDown")
    await tab.page.keyboard.press("Enter")
    await expect(tab.page.locator(".sought .bubble")).to_have_text(messages[2])
    await expect(tab.page.locator(".sought .bubble")).to_be_in_viewport()

    await tab.page.go_back()
    await expect(results).to_have_count(1)
    stored = await tab.page.evaluate("JSON.stringify([localStorage, sessionStorage, location.href])")
    assert not any("creme" in text.lower() for text in (stored, *asked))
    searches = len((await acme.audit(event="search")).rows)
    async with tab.page.expect_response("**/facts"):
        await tab.refresh()
    await acme.erase(chat=chat.id)
    await tab.refresh()
    await expect(results).to_have_count(0)
    assert len((await acme.audit(event="search")).rows) == searches + 1, "only for the erasure"
