import pytest
from playwright.async_api import expect
from starlette.responses import HTMLResponse

from tests.http.console.page import Console
from tests.system import said
from turnkeep.http.server import serving


async def test_a_page_on_another_port_cannot_act_with_the_cookie(console, url, kim):
    chat = await said(kim)
    tab, cookies = await console("kim"), []

    async def neighbour(scope, receive, send):
        if scope["type"] == "http":
            cookies.append(dict(scope["headers"]).get(b"cookie", b""))
            await HTMLResponse("Another app")(scope, receive, send)

    async with serving(neighbour) as elsewhere:
        other = await tab.page.context.new_page()
        await other.goto(elsewhere)
        async with other.expect_response("**/links") as answered:
            post = "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {})"
            await other.evaluate(post, f"{url}/v1/chats/{chat.id}/links")
        assert (await answered.value).status == 401
        await other.close()
    assert await chat.shares() == []
    assert b"turnkeep_" in cookies[0] and b"tkt_" not in cookies[0]


@pytest.mark.slow
async def test_each_tab_stays_its_person_until_someone_signs_out(console, url, acme):
    tab = await console("kim")
    assert "token" not in tab.page.url
    assert "tkt_" not in await tab.page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")

    second = await tab.page.context.new_page()
    await second.goto(f"{url}/#token=tkt_wrong")
    await expect(second.get_by_role("alert")).to_contain_text("unknown, revoked or expired")
    await second.get_by_label("Token").fill((await acme.create_token(person="lee")).secret + " ")
    await second.keyboard.press("Enter")
    await expect(second.locator(".account")).to_contain_text("lee")
    await tab.page.reload()
    await expect(tab.page.locator(".account")).to_contain_text("kim")

    await tab.choose("Sign out", menu="Account")
    await expect(tab.button("Sign in")).to_be_visible()
    assert await tab.page.context.cookies() == []


@pytest.mark.slow
async def test_signing_in_again_in_one_tab_signs_in_the_others(console, url, acme):
    tab = await console("kim")
    noticed, unaware = [Console(await tab.page.context.new_page(), tab.token) for _ in range(2)]
    for other in (noticed, unaware):
        await other.page.goto(url)
        await expect(other.page.locator(".account")).to_contain_text("kim")

    async with unaware.holding("**/v1/**"):
        await acme.revoke_token(tab.token.id)
        for each in (tab, noticed):
            await each.refresh()
            await expect(each.main).to_contain_text("Your sign-in has ended")
        await tab.sign_in(await acme.create_token(person="kim"))
    await said(acme.as_person("kim"))
    for other in (noticed, unaware):
        await other.refresh()
        await expect(other.rows).to_have_count(1)
