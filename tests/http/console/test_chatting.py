import pytest
from playwright.async_api import expect

from tests.system import said, unique


async def test_a_chat_streams_survives_a_reload_and_stops(system, console, kim):
    tab, gate = await console("kim"), unique("gate")
    await tab.input.press_sequentially("say **One**")
    await tab.input.press("Shift+Enter")
    await tab.input.press_sequentially("two")
    await tab.input.press("Enter")
    await expect(tab.answers.locator("strong")).to_have_text("One")
    assert (await kim.chat(tab.chat_id).read()).turns[0].message == "say **One**\ntwo"

    await tab.say(f"hold {gate}")
    await expect(tab.answers.nth(1)).to_have_text("Thinking")
    await tab.input.fill("an unsent draft")
    await tab.page.reload()
    await expect(tab.answers.nth(1)).to_have_text("Thinking")
    await expect(tab.input).to_have_value("")
    assert "draft" not in await tab.page.evaluate("JSON.stringify([localStorage, sessionStorage, history.state])")
    system.script.open(gate)
    await expect(tab.answers.nth(1)).to_have_text("Thinking and done")

    await tab.say("hold forever")
    await expect(tab.answers.nth(2)).to_have_text("Thinking")
    await tab.say("Next")
    await expect(tab.turns.nth(3)).to_contain_text("Queued")
    await tab.button("Stop").click()
    await expect(tab.turns.nth(2)).to_contain_text("Stopped")
    await expect(tab.answers).to_have_text(["One two", "Thinking and done", "Thinking", "Echo: Next"])


@pytest.mark.slow
async def test_turns_are_inspected_copied_retried_and_forked(console, kim):
    chat = await said(kim, "pin: I like tea")
    for message in ("tool order", "fail badly"):
        await (await chat.send(message)).settled()
    tab = await console("kim", chat.id)

    await tab.button("Tool calls and cost").nth(1).click()
    await expect(tab.page.locator(".turn-details")).to_contain_text("found order")
    await expect(tab.page.locator(".turn-details")).to_contain_text("Cost")
    await tab.button("Copy as Markdown up to here").first.click()
    await expect(tab.page.get_by_text("Copied as Markdown.")).to_be_visible()
    assert "> pin: I like tea" in await tab.clipboard() and "order" not in await tab.clipboard()

    await tab.button("Remove the pin: I like tea").click()
    await expect(tab.page.get_by_label("Pinned context")).to_have_count(0)
    assert await chat.pins() == []

    await tab.say("pin: " + "x" * 3000)
    await expect(tab.page.get_by_role("alert")).to_contain_text("at most 2 KiB")
    await tab.button("Edit").click()
    await expect(tab.input).to_have_value("pin: " + "x" * 3000)

    await tab.button("Retry").click()
    await expect(tab.page.locator(".bubble").nth(3)).to_have_text("fail badly")
    await tab.button("Fork from here").first.click()
    await tab.dialog.get_by_label("Next message").fill("What if")
    await tab.button("Fork").click()
    await expect(tab.answers).to_have_text(["Echo: pin: I like tea", "Echo: What if"])
    assert (await kim.chat(tab.chat_id).facts()).forked_from == chat.id


@pytest.mark.slow
async def test_older_turns_come_on_scroll_and_the_place_is_kept(console, kim):
    chat = await said(kim, "Turn 1")
    for number in range(2, 24):
        turn = await chat.send(f"Turn {number}", if_busy="queue")
    await turn.settled()
    tab = await console("kim", chat.id)
    await expect(tab.answers).to_have_count(20)
    await expect(tab.answers.last).to_be_in_viewport()
    await tab.page.get_by_label("Messages").evaluate("thread => thread.scrollTo(0, 0)")
    await expect(tab.answers).to_have_text([f"Echo: Turn {number}" for number in range(1, 24)])
    await expect(tab.answers.nth(3)).to_be_in_viewport()


async def test_what_people_and_models_wrote_stays_text(console, kim):
    tag = "<img src=x onerror=window.ran=1>"
    lines = [
        tag,
        "<script>window.ran=1</script> <style>body{display:none}</style> <iframe src=/></iframe>",
        "![chart](https://images.example.test/chart.png)",
        "[run](javascript:window.ran=1) [inside](#token=x) [out](https://example.test/)",
        "| a |\n|--:|\n| 1 |",
    ]
    chat = await said(kim, "say " + "\n\n".join(lines))
    for message in (f"pin: {tag}", f"tool {tag}"):
        await (await chat.send(message)).settled()
    await chat.rename(tag)
    tab = await console("kim", chat.id)
    await tab.button("Tool calls and cost").nth(2).click()

    for place in ("h1", "a.row .title", ".bubble", ".markdown", ".pins", ".tool-call .result"):
        await expect(tab.page.locator(place).first).to_contain_text(tag)
    await expect(tab.page.locator("main :is(img, script, style, iframe), nav img")).to_have_count(0)
    links = await tab.answers.locator("a[href]").evaluate_all("links => links.map(link => [link.href, link.rel])")
    assert links == [
        [url, "noopener noreferrer"] for url in ("https://images.example.test/chart.png", "https://example.test/")
    ]
    await expect(tab.answers.locator("td")).to_have_attribute("align", "right")
    assert await tab.page.evaluate("window.ran") is None

    rewound = """async () => {
      const { withEvent } = await import("/static/js/answer.js");
      const answer = withEvent({ text: "a😀b😀", reasoning: "c😀" }, { type: "rewind", drop: 2 });
      return answer.text + withEvent(answer, { type: "rewind_reasoning", drop: 1 }).reasoning;
    }"""
    assert await tab.page.evaluate(rewound) == "a😀c", "a rewind counts code points"
