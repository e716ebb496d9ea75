"""A tab that stays open lets go of what can no longer be read."""

from datetime import timedelta

from playwright.async_api import expect

from tests.system import answer, said


async def test_what_expires_leaves_an_open_tab(system, console, acme, kim, monkeypatch):
    def days_ago(days):
        monkeypatch.setattr(system.settings.clock, "ahead", -timedelta(days=days).total_seconds())

    days_ago(9)
    chat = await said(kim, "pin: marzipan")
    days_ago(6)
    await chat.rename("Nougat")
    monkeypatch.undo()
    await answer(chat.send("Recent"))
    await chat.remove()  # so that the title is not the list's
    tab = await console("kim", chat.id)
    await expect(tab.page.get_by_label("Pinned context")).to_contain_text("marzipan")

    await acme.configure(retention=timedelta(days=7))
    await expect(tab.answers).to_have_text(["Echo: Recent"])
    await expect(tab.page.locator("body")).not_to_contain_text("marzipan")
    await expect(tab.title).to_have_text("Nougat")

    await acme.configure(retention=timedelta(days=3))
    await tab.refresh()
    await expect(tab.title).to_have_text("Untitled chat")


async def test_what_is_erased_or_closed_to_the_viewer_leaves_an_open_tab(console, acme, kim):
    first = await said(kim, "First")
    middle = await first.fork("marzipan")
    await middle.settled()
    last = await kim.chat(middle.chat_id).fork("nougat")
    await last.settled()
    tab = await console("kim", last.chat_id)
    body = tab.page.locator("body")
    await expect(tab.answers).to_have_count(3)

    await acme.erase(chat=middle.chat_id)
    await tab.refresh()
    await expect(tab.answers).to_have_text(["Echo: First", "Echo: nougat"])

    for content in (False, True):
        await acme.put_person("kim", content=content)
        await tab.refresh()
        await expect(body.get_by_text("nougat").first).to_have_count(int(content))

    await acme.erase(chat=last.chat_id)
    await tab.refresh()
    await expect(tab.main).to_contain_text("This chat cannot be opened")
    await expect(body).not_to_contain_text("nougat")
