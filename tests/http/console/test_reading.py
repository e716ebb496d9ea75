"""How an answer is laid out, also while it grows."""

import json

import pytest
from playwright.async_api import expect

from tests.system import said

CODE = 'def total(items):\n    return sum(items)  # <b>"all"</b> & more'
SIDE = """element => {
  const words = new Range();
  words.selectNodeContents(element);
  const [inner, outer] = [words.getBoundingClientRect(), element.getBoundingClientRect()];
  return inner.left - outer.left < outer.right - inner.right ? "left" : "right";
}"""
GAP = """cells => {
  const [first, second] = cells.map(cell => {
    const words = new Range();
    words.selectNodeContents(cell);
    return words.getBoundingClientRect();
  });
  return first.left - second.right;
}"""


async def test_code_is_highlighted_and_copied_and_each_block_runs_its_own_way(console, kim):
    blocks = [
        "مرحبا بالعالم",
        f"```python\n{CODE}\n```",
        "An English line.",
        "שלום עולם.",
        "| שם | מחיר |\n|--|--|\n| א | 1 |",
        "```no-such-language\n<i>plain</i>\n```",
    ]
    tab = await console("kim", (await said(kim, "say " + "\n\n".join(blocks))).id)
    await expect(tab.answers.locator(".hljs-keyword")).to_have_text(["def", "return"])
    await expect(tab.answers.locator("figcaption .line")).to_have_text(["python", "no-such-language"])
    await expect(tab.answers.locator("pre")).to_have_text([CODE, "<i>plain</i>"])
    await tab.button("Copy the code").first.click()
    await expect(tab.toasts).to_have_text("Copied the code.")
    assert await tab.clipboard() == CODE

    sides = [await block.evaluate(SIDE) for block in await tab.answers.locator("p, pre").all()]
    assert sides == ["right", "left", "left", "right", "left"]
    assert await tab.answers.locator("th").evaluate_all(GAP) > 20


@pytest.mark.slow
async def test_a_growing_answer_keeps_its_selection_and_scroll_and_takes_back_repeated_reasoning(console, kim):
    async def stream(route, *events):
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        await route.fulfill(content_type="text/event-stream", body=body)

    chat = await said(kim)
    tab = await console("kim", chat.id, clock=True)
    async with tab.holding("**/stream") as held:
        await tab.say("hush forever")
        start = f"```python\nwide = '{'x' * 300}'\n```\n\nSome words"
        await stream(await held.get(), {"type": "reasoning", "text": "Let me see"}, {"type": "text", "text": start})
        code, words = tab.answers.locator("pre"), tab.answers.nth(1).locator("p")
        await code.evaluate("code => code.scrollTo(200, 0)")
        await words.evaluate("({firstChild: text}) => getSelection().setBaseAndExtent(text, 5, text, 9)")

        await tab.page.clock.fast_forward(1000)
        again = [{"type": "rewind_reasoning", "drop": 10}, {"type": "reasoning", "text": "Let me see again"}]
        await stream(await held.get(), *again, {"type": "text", "text": " and **more**"})
        await expect(words).to_have_text("Some words and more")
    assert await tab.page.evaluate("getSelection().toString()") == "word"
    assert await code.evaluate("code => code.scrollLeft") == 200
    await expect(tab.page.locator(".reasoning p")).to_have_text("Let me see again")
    await chat.stop()
