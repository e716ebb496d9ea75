"""A tab that stays open lets go of what can no longer be read."""

from datetime import timedelta

import pytest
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
    tab = await console("kim", chat.id)
    await expect(tab.page.get_by_label("Pinned context")).to_contain_text("marzipan")

    await tab.choose("Rename")
    await acme.configure(retention=timedelta(days=7))
    await tab.refresh()
    await expect(tab.answers).to_have_text(["Echo: Recent"])
    await expect(tab.page.locator("body")).not_to_contain_text("marzipan")
    await expect(tab.title).to_have_text("Nougat")

    await acme.configure(retention=timedelta(days=3))
    await tab.refresh()
    await expect(tab.title).to_have_text("Untitled chat")
    await expect(tab.dialog.get_by_label("Title")).to_have_value("")


@pytest.mark.slow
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

    await tab.choose("Facts and cost")
    await expect(tab.dialog).to_contain_text(last.chat_id)
    await acme.erase(chat=last.chat_id)
    await tab.refresh()
    await expect(tab.main).to_contain_text("This chat cannot be opened")
    await expect(body).not_to_contain_text("nougat")
    await expect(tab.dialog).to_have_count(0)


async def test_a_draft_outlasts_a_sign_in_for_its_writer_and_nothing_reaches_the_next_person(console, acme, kim):
    chat = await said(kim, "marzipan")
    await chat.share(person="lee")
    tab = await console("kim", chat.id)
    await tab.input.fill("nougat")

    token = tab.token
    for name, draft in (("kim", "nougat"), ("lee", "")):
        await tab.choose("Rename")
        await acme.revoke_token(token.id)
        await tab.refresh()
        await expect(tab.main).to_contain_text("Your sign-in has ended: its token expired or was revoked")
        await expect(tab.dialog).to_have_count(0)
        await tab.sign_in(token := await acme.create_token(person=name))
        await expect(tab.input).to_have_value(draft)
        await expect(tab.dialog).to_have_count(0)
