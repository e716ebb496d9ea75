"""Files going in, and pictures, tool calls and sources coming out."""

from pathlib import Path

from playwright.async_api import expect

from tests.http.console.agents import PICTURE
from tests.system import said, unique

HAND_OVER = """(box, [how, name, text]) => {
  const data = new DataTransfer();
  data.items.add(new File([text], name, { type: "text/plain" }));
  const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
  box.dispatchEvent(how === "paste" ? new ClipboardEvent(how, options) : new DragEvent(how, options));
}"""


async def test_files_are_picked_pasted_and_dropped_and_outlast_a_failure(console, kim):
    tab, odd = await console("kim"), "<b>größe 100%.svg"
    async with tab.page.expect_file_chooser() as chooser:
        await tab.button("Attach files").click()
    files = {"shelf.png": ("image/png", PICTURE), odd: ("image/svg+xml", b"<svg/>"), "empty.txt": ("text/plain", b"")}
    await (await chooser.value).set_files([{"name": n, "mimeType": t, "buffer": b} for n, (t, b) in files.items()])
    await expect(tab.toasts).to_contain_text("empty.txt is empty, and was not attached.")
    for given in (["paste", "pasted.txt", "one"], ["drop", "dropped.txt", "two"], ["drop", "wrong.txt", "three"]):
        await tab.input.evaluate(HAND_OVER, given)
    await tab.button("Remove wrong.txt").click()

    async with tab.failing("**/v1/files"):
        await tab.input.press("Enter")
        await tab.button("Edit").click()
    await expect(tab.page.locator(".composer .file")).to_have_count(4)
    await tab.say("say Seen")
    await expect(tab.answers).to_have_text("Seen")
    chat = kim.chat(tab.chat_id)
    _, *sent = (await chat.read()).turns[0].message_parts
    stored = {part.name: (await chat.file(part.id)).data for part in sent}
    assert stored == {"shelf.png": PICTURE, odd: b"<svg/>", "pasted.txt": b"one", "dropped.txt": b"two"}

    await expect(tab.turns.get_by_role("img", name="shelf.png")).to_have_js_property("naturalWidth", 3)
    await expect(tab.turns.locator("img")).to_have_count(1)
    async with tab.page.expect_download() as download:
        await tab.button(f"Download {odd}").click()
    assert Path(await (await download.value).path()).read_bytes() == b"<svg/>"


async def test_tool_cards_keep_their_place_and_stay_open_when_the_answer_ends(system, console, kim):
    gate = unique("gate")
    tab = await console("kim", (await kim.start("visual", gate)).chat_id)
    in_order, card = tab.page.locator(".answer > :is(.markdown, .tool-card)"), tab.page.locator(".tool-card")
    await expect(in_order).to_contain_text(["I will draw it.", "Running"])
    await card.locator("summary").click()
    await expect(card.locator("pre")).to_contain_text([gate])

    system.script.open(gate)
    await expect(tab.turns.locator(".picture img")).to_have_js_property("naturalWidth", 3)
    await expect(in_order).to_contain_text(["I will draw it.", "draw", "Here it is."])
    await expect(card).not_to_contain_text("Running")
    await expect(card.locator("pre").first).to_be_visible()
    await tab.turns.locator(".picture").click()
    await expect(tab.dialog.get_by_role("img")).to_be_visible()


async def test_a_source_names_its_host_and_only_the_web_is_linked_to(console, kim):
    chat = await said(kim)
    tab = await console("kim")
    sources = [("https://example.test/a", "<i>Bank</i>"), ("javascript:window.ran=1", "Run"), (None, "Handbook")]

    async def with_sources(route):
        page = await (await route.fetch()).json()
        page["turns"][0]["parts"] += [{"type": "source", "url": url, "title": title} for url, title in sources * 2]
        await route.fulfill(json=page)

    await tab.page.route(f"**/chats/{chat.id}?*", with_sources)
    await tab.open(chat)
    listed = tab.page.get_by_label("Sources")
    await expect(listed.get_by_role("listitem")).to_have_text(["<i>Bank</i>example.test", "Run", "Handbook"])
    await expect(listed.get_by_role("link")).to_have_attribute("href", "https://example.test/a")
