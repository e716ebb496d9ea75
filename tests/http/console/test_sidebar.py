import asyncio
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.async_api import expect

from tests.system import eventually, said

NEW_YORK = ZoneInfo("America/New_York")


@pytest.mark.slow
async def test_days_are_those_of_the_viewers_time_zone(system, console, kim, monkeypatch):
    # In UTC, 20:30 is already on the 9th. And the 8th has only 23 hours in New York.
    times = {"Friday": (6, 23, 30), "Saturday": (7, 23, 30), "Morning": (8, 0, 10), "Evening": (8, 20, 30)}
    with monkeypatch.context() as patch:
        for title, moment in times.items():
            patch.setattr(system.settings.clock, "frozen", datetime(2026, 3, *moment, tzinfo=NEW_YORK).timestamp())
            await said(kim, title)
    tab = await console("kim", clock=True, timezone_id=NEW_YORK.key)
    await tab.page.clock.set_fixed_time(datetime(2026, 3, 8, 21, tzinfo=NEW_YORK))
    await tab.refresh()
    for day, titles in {"Today": ["Evening", "Morning"], "Yesterday": ["Saturday"], "Earlier": ["Friday"]}.items():
        await expect(tab.page.get_by_role("list", name=day).locator(".title")).to_have_text(titles)


@pytest.mark.slow
async def test_on_a_phone_a_chat_is_renamed_pinned_archived_removed_and_put_back(console, kim):
    chat = await said(kim, "say " + "wide" * 100)
    tab = await console("kim", viewport={"width": 375, "height": 667})
    await expect(tab.rows.get_by_label("Unread")).to_have_count(1)
    await tab.button("Show the list of chats").click()
    await tab.rows.click()
    await expect(tab.answers).to_be_in_viewport(ratio=1)
    await expect(tab.rows.get_by_label("Unread")).to_have_count(0)

    await tab.button("Chat actions").focus()
    await tab.page.keyboard.press("Enter")
    await expect(tab.page.get_by_role("menuitem", name="Rename")).to_be_focused()
    await tab.page.keyboard.press("Enter")
    await expect(tab.dialog.get_by_label("Title")).to_be_focused()
    await tab.page.keyboard.type("Trip plan\n")
    await expect(tab.title).to_have_text("Trip plan")
    await expect(tab.button("Chat actions")).to_be_focused()

    await tab.choose("Pin")
    await expect(tab.page.locator("[aria-label=Pinned] .title")).to_have_text("Trip plan")
    await tab.choose("Archive")
    await expect(tab.rows).to_have_count(0)
    await tab.button("Show the list of chats").click()
    await tab.page.get_by_role("button", name="Archive").click()
    await tab.rows.click()
    await tab.choose("Remove from my list")
    await expect(tab.rows).to_have_count(0)
    await tab.button("Put back").click()
    await expect(tab.rows).to_have_count(1)

    await tab.page.set_viewport_size({"width": 667, "height": 300})
    await tab.button("Show the list of chats").click()
    await expect(tab.rows).to_be_in_viewport(ratio=1)
    await tab.open(chat)
    await tab.choose("Remove from my list")
    await expect(tab.toasts).to_contain_text("Removed")


@pytest.mark.slow
async def test_an_answer_that_was_watched_is_read_and_a_removed_chat_comes_back_as_it_was(console, kim):
    removed = await said(kim, "Removed")
    await removed.remove()
    tab = await console("kim")
    await tab.say("Watched")
    await expect(tab.answers).to_have_text("Echo: Watched")
    await eventually(lambda: is_read(kim.chat(tab.chat_id)))

    await tab.button("Removed").click()
    await tab.open(removed)
    await expect(tab.answers).to_have_text("Echo: Removed")
    assert "Put back on my list" in await tab.menu_items()
    await tab.page.get_by_role("link", name="New conversation").click()
    await tab.button("Put back Removed").click()
    await expect(tab.rows).to_have_count(0)
    await tab.button("Chats").click()
    await expect(tab.rows.locator(".title")).to_have_text(["Watched", "Removed"])
    await expect(tab.rows.filter(has=tab.page.get_by_label("Unread")).locator(".title")).to_have_text("Removed")


async def is_read(chat):
    return not (await chat.facts()).marks.unread


@pytest.mark.slow
async def test_in_a_long_list_old_chats_keep_their_marks_and_can_be_found(console, kim, lee):
    shared, archived, oldest = await said(lee, "Lee's"), await said(kim, "Archived"), await said(kim, "Oldest")
    await archived.archive()
    await shared.share(person="kim")
    await kim.chat(shared.id).remove()
    await shared.unshare(person="kim")
    await (await kim.start("thrifty", "Other agent")).settled()
    turns = await asyncio.gather(*(kim.start("support", f"Chat {number}") for number in range(50)))
    await asyncio.gather(*(turn.settled() for turn in turns))

    tab = await console("kim", archived.id)
    await expect(tab.rows).to_have_count(50)
    assert {"Unarchive", "Put back on my list"} & {*await tab.menu_items()} == {"Unarchive"}

    await shared.share(person="kim")
    await tab.refresh()
    await expect(tab.rows.first).to_contain_text("Lee's")

    await tab.button("Show more").click()
    await expect(tab.rows.last).to_have_attribute("href", f"#chat={oldest.id}")
    await expect(tab.page.get_by_role("list", name="Older").locator(".title")).to_have_text(["Other agent", "Oldest"])
    await expect(tab.page.get_by_role("heading", name="Older", exact=True)).to_be_in_viewport()
    await expect(tab.button("That is all")).to_be_focused()

    await tab.page.get_by_role("heading", name="support").click()
    await tab.refresh()
    await expect(tab.rows.filter(visible=True)).to_have_count(2)
