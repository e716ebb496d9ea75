import pytest
from playwright.async_api import expect

from tests.system import answer, said
from turnkeep import NotFound


@pytest.mark.slow
async def test_a_rating_and_its_comment_reach_an_operator_who_gives_a_reason(console, kim):
    chat, comment = await said(kim), "<b>Too</b> curt"
    tab = await console("kim", chat.id)
    await tab.button("Good answer").click()
    await tab.button("Add a comment").click()
    await tab.dialog.get_by_label("Comment").fill(comment)
    await tab.button("Save").click()
    await tab.button("Bad answer").click()
    await expect(tab.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    assert [(each.rating, each.comment) for each in (await chat.read()).ratings] == [("down", comment)]
    await expect(tab.page.get_by_role("link", name="Ratings")).to_have_count(0)

    operator = await console("olga")
    await operator.page.get_by_role("link", name="Ratings").click()
    await expect(operator.page.locator("td:not(:first-child)")).to_have_text(["support", "0", "1", "1"])
    await expect(operator.body).not_to_contain_text("curt")
    await operator.page.get_by_role("link", name="An answer of support").click()
    await operator.page.get_by_label("Reason").fill("A bad rating")
    await operator.button("Read this chat").click()
    await expect(operator.page.get_by_label("Other people's ratings")).to_have_text(f"Bad answer. {comment}")

    await tab.button("Bad answer").click()
    await expect(tab.button("Bad answer")).to_have_attribute("aria-pressed", "false")
    assert (await chat.read()).ratings == []


@pytest.mark.slow
async def test_an_owner_deletes_a_turn_and_a_chat_if_the_tenant_allows_and_nothing_holds_them(console, acme, kim):
    chat, single = await said(kim, "marzipan"), await said(kim, "Single")
    await answer(chat.send("nougat"))
    tab = await console("kim", chat.id)
    await expect(tab.answers).to_have_count(2)
    await expect(tab.button("Delete this turn")).to_have_count(0)

    await acme.configure(deleters="everyone")
    await tab.refresh()
    await tab.button("Delete this turn").first.click()
    await tab.button("Delete").click()
    await expect(tab.answers).to_have_text(["Echo: nougat"])
    await expect(tab.body).not_to_contain_text("marzipan")

    await acme.hold(chat=chat.id, reason="A dispute")
    await tab.choose("Delete")
    await tab.button("Delete").click()
    await expect(tab.dialog.get_by_role("alert")).to_contain_text("under a legal hold")
    await acme.release(chat=chat.id)
    await tab.button("Delete").click()
    await expect(tab.title).to_have_text("New conversation")
    await expect(tab.body).not_to_contain_text("nougat")
    with pytest.raises(NotFound):
        await chat.read()

    await tab.open(single)
    await tab.button("Delete this turn").click()
    await tab.button("Delete").click()
    await expect(tab.title).to_have_text("New conversation")
    await expect(tab.rows).to_have_count(0)
