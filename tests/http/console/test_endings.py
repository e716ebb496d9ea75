import re

import pytest
from playwright.async_api import expect

from tests.system import said, unique
from tests.troubles import HALF, SECRET


@pytest.mark.slow
async def test_a_cut_answer_a_pause_and_an_earlier_failure_are_shown_as_they_are(console, kim, troubles):
    database, provider = unique("database"), unique("provider")
    chat = await said(kim, f"fail {database}", "troubled")
    for message in ("cut length", "cut content_filter"):
        await (await chat.send(message)).settled()
    tab = await console("kim", chat.id)
    await expect(tab.answers).to_have_text([HALF, HALF])
    await expect(tab.turns.nth(1)).to_contain_text("Cut short: the model reached its length limit.")
    await expect(tab.turns.nth(2)).to_contain_text("Cut short by the provider's content filter.")
    await expect(tab.turns.first).to_contain_text("Code: agent_error")
    assert SECRET not in await tab.page.content()

    await tab.say(f"outage {provider}")
    await expect(tab.turns.nth(3)).to_contain_text(re.compile(r"Trying again after \d+ seconds"))
    troubles.mend(provider)
    await expect(tab.answers.nth(2)).to_have_text("All is well.")
    await expect(tab.turns.nth(3).locator(".status")).to_have_count(0)

    troubles.mend(database)
    await tab.turns.first.get_by_role("button", name="Retry").dblclick()
    await expect(tab.answers.nth(3)).to_have_text("All is well.")
    await expect(tab.turns.nth(4).locator(".message")).to_contain_text("Sent again")
    assert (await chat.facts()).turn_count == 5


async def test_an_operator_sees_a_failures_text_and_why_a_request_is_asked_again(console, acme, kim, troubles):
    olga, tag = acme.as_person("olga"), "<img src=x>"
    chat = await said(olga, f"fail {tag}", "troubled")
    request = await troubles.asked_again(kim, olga)
    tab = await console("olga", chat.id)
    await tab.page.get_by_text("Detail, for operators and admins").click()
    await expect(tab.page.locator(".failure pre")).to_be_visible()
    await expect(tab.page.locator(".failure pre")).to_contain_text(f"{SECRET} {tag}")

    await tab.page.get_by_role("link", name="Approvals").click()
    await expect(tab.page.locator(".request")).to_contain_text(f"Asked again. {request.asked_again_because}")
