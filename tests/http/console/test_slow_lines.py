"""No word is lost, and no failure hidden, when calls are slow, fail or are never answered."""

import re

import pytest
from playwright.async_api import expect

from tests.http.console.page import lose_reply, middle_of
from tests.system import said, unique


async def messages_in(chat):
    return [turn.message for turn in (await chat.read()).turns]


@pytest.mark.slow
async def test_drafts_and_unsent_messages_wait_in_their_chats(console, kim):
    first, second = await said(kim, "First"), await said(kim, "Second")
    tab = await console("kim", first.id)
    async with tab.holding("**/turns") as held:
        await tab.say("On its way")
        await expect(tab.unsent).to_contain_text("Sending…")
        await tab.input.fill("Typed since")
        await tab.open(second)
        await expect(tab.answers).to_have_text("Echo: Second")
        await expect(tab.input).to_have_value("")
        await (await held.get()).abort()

    await expect(tab.toasts).to_contain_text("A message was not sent.")
    await expect(tab.rows.filter(has_text="First")).to_contain_text("Not sent")
    await tab.button("Show").click()
    await expect(tab.unsent.locator(".bubble")).to_have_text("On its way")
    await expect(tab.input).to_have_value("Typed since")
    await tab.button("Try again").click()
    await expect(tab.answers).to_have_text(["Echo: First", "Echo: On its way"])
    await expect(tab.unsent).to_have_count(0)
    assert "Typed" not in await tab.page.evaluate("JSON.stringify([localStorage, sessionStorage, history.state])")


async def test_typing_goes_on_while_a_new_chat_opens(console):
    tab = await console("kim")
    async with tab.holding("**/facts") as opening:
        async with tab.holding("**/v1/chats"):
            await tab.say("Hello")
            await tab.page.keyboard.type("and ")
        facts = await opening.get()
        await tab.page.keyboard.type("then ")
        await facts.fallback()
    await expect(tab.answers).to_have_text("Echo: Hello")
    await tab.page.keyboard.type("more")
    await expect(tab.input).to_have_value("and then more")


@pytest.mark.slow
async def test_a_lost_reply_neither_repeats_a_message_nor_swallows_the_same_words_later(console, kim):
    chat = await said(kim)
    tab = await console("kim", chat.id)
    await expect(tab.answers).to_have_count(1)
    async with tab.holding("**/facts"):
        async with tab.holding("**/turns") as held:
            await tab.say("yes")
            await lose_reply(await held.get())
        await tab.button("Try again").click()
        await expect(tab.unsent).to_contain_text("Sent")
    await expect(tab.answers).to_have_count(2)

    async with tab.holding("**/turns") as held:
        await tab.say("yes")
        await lose_reply(await held.get())
    await expect(tab.answers).to_have_count(3)
    await expect(tab.unsent).to_have_count(0)
    await tab.say("yes")
    await expect(tab.answers).to_have_count(4)
    assert await messages_in(chat) == ["Hello", "yes", "yes", "yes"]


async def test_a_double_click_on_stop_leaves_the_queued_message_running(system, console, kim):
    gate = unique("gate")
    chat = kim.chat((await kim.start("support", "hold forever")).chat_id)
    queued = await chat.send(f"hold {gate}", if_busy="queue")
    tab = await console("kim", chat.id)
    await tab.page.mouse.click(*await middle_of(tab.button("Stop")))
    await expect(tab.turns.first).to_contain_text("Stopped")
    await expect(tab.button("Stop")).to_be_enabled()
    stops = []
    tab.page.on("request", lambda request: request.url.endswith("/stop") and stops.append(request))
    await tab.page.mouse.down(click_count=2)
    await tab.page.mouse.up(click_count=2)
    system.script.open(gate)
    await expect(tab.answers.nth(1)).to_have_text("Thinking and done")
    assert ((await queued.result()).state, stops) == ("done", [])


@pytest.mark.slow
async def test_a_line_that_goes_silent_is_given_up_and_the_answer_goes_on(system, console, kim):
    gate = unique("gate")
    tab = await console("kim", (await kim.start("support", f"hold {gate}")).chat_id, clock=True)
    await expect(tab.answers).to_have_text("Thinking")
    await expect(tab.turns).to_contain_text("Writing")
    async with tab.holding("**/v1/**") as held:
        await tab.refresh()
        await held.get()
        await tab.page.clock.fast_forward(21_000)
        await expect(tab.turns).to_contain_text("Connection lost")
        await expect(tab.page.locator(".offline")).to_be_visible()
    await tab.refresh()
    await expect(tab.turns).to_contain_text("Writing")
    system.script.open(gate)
    await expect(tab.answers).to_have_text("Thinking and done")


@pytest.mark.slow
async def test_failures_show_and_stay(console, kim):
    chat = await said(kim)
    tab = await console("kim", chat.id, clock=True)
    await expect(tab.rows).to_have_count(1)

    async with tab.holding("**/title") as held:
        await tab.choose("Rename")
        await tab.page.keyboard.type("Trip\n")
        renaming = await held.get()
        await tab.page.keyboard.press("Escape")
        await expect(tab.dialog).to_have_count(0)
        await renaming.abort()
    await expect(tab.toasts).to_contain_text("Rename failed. The server cannot be reached.")
    await tab.page.clock.fast_forward(15_000)
    await tab.button("Dismiss").click()

    async with tab.failing(re.compile(r"/v1/(chats|requests)\?|/facts$")):
        await tab.refresh()
        await expect(tab.page.get_by_role("navigation")).to_contain_text("This list may be out of date.")
        await expect(tab.main).to_contain_text("This chat may be out of date. The server cannot do this right now.")
        await tab.page.get_by_role("link", name="Approvals").click()
        await expect(tab.main).to_contain_text("The requests could not be loaded.")
        await expect(tab.body).not_to_contain_text(re.compile("Nothing is waiting|Temporal"))
    await tab.refresh()
    await expect(tab.main).to_contain_text("Nothing is waiting")
    await expect(tab.page.get_by_role("alert")).to_have_count(0)
