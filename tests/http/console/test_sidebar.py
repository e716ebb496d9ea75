from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.async_api import expect

from tests.system import said

NEW_YORK = ZoneInfo("America/New_York")


async def test_days_are_those_of_the_viewers_time_zone(system, console, kim, monkeypatch):
    # In UTC, 20:30 is already on the 9th. And the 8th has only 23 hours in New York.
    times = {"Friday": (6, 23, 30), "Saturday": (7, 23, 30), "Morning": (8, 0, 10), "Evening": (8, 20, 30)}
    with monkeypatch.context() as patch:
        for title, moment in times.items():
            patch.setattr(system.settings.clock, "frozen", datetime(2026, 3, *moment, tzinfo=NEW_YORK).timestamp())
            await said(kim, title)
    tab = await console("kim", timezone_id=NEW_YORK.key)
    await tab.page.clock.set_fixed_time(datetime(2026, 3, 8, 21, tzinfo=NEW_YORK))
    await tab.page.reload()
    for day, titles in {"Today": ["Evening", "Morning"], "Yesterday": ["Saturday"], "Earlier": ["Friday"]}.items():
        await expect(tab.page.get_by_role("list", name=day).locator(".title")).to_have_text(titles)


async def test_on_a_phone_a_chat_is_renamed_pinned_archived_removed_and_put_back(console, kim):
    await said(kim, "say " + "wide" * 100)
    tab = await console("kim", viewport={"width": 375, "height": 667})
    await expect(tab.rows.get_by_label("Unread")).to_have_count(1)
    await tab.button("Show the list of chats").click()
    await tab.rows.click()
    await expect(tab.answers).to_be_in_viewport(ratio=1)
    await expect(tab.button("Mark as read")).to_be_in_viewport(ratio=1)
    assert (await kim.list()).rows[0].unread, "opening a chat marks nothing"
    await tab.button("Mark as read").click()
    await expect(tab.rows.get_by_label("Unread")).to_have_count(0)
    await expect(tab.button("Mark as read")).to_have_count(0)
    await expect(tab.button("Chat actions")).to_be_focused()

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
