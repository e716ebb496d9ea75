import pytest

from tests.http.console.agents import PICTURE
from tests.http.console.firefox import ENTER, FIREFOX, firefox
from tests.system import eventually, unique

BOX = "//textarea[@aria-label='Message']"


@pytest.mark.slow
@pytest.mark.skipif(not FIREFOX, reason="needs Firefox")
async def test_signing_in_chatting_deciding_and_signing_out_in_firefox(system, url, acme, tmp_path):
    olga, gate = acme.as_person("olga"), unique("gate")
    (tmp_path / "shelf.png").write_bytes(PICTURE)
    async with firefox() as tab:
        await tab.open(url)
        await tab.type("//input", (await acme.create_token(person="olga")).secret + ENTER)

        await tab.type("//input[@type='file']", str(tmp_path / "shelf.png"))
        await tab.type(BOX, f"hold {gate}{ENTER}")
        await tab.find("//*[@class='markdown']/p[.='Thinking']")
        await eventually(lambda: tab.evaluate("document.querySelector('.picture img')?.naturalWidth === 3"))
        system.script.open(gate)
        await tab.find("//*[@class='markdown']/p[.='Thinking and done']")

        await tab.type(BOX, f"refund **42**{ENTER}")
        await tab.click("//fieldset[not(@disabled)]/button[.='Approve']")
        await tab.find("//*[@class='markdown']//strong[.='42']")
        [row] = (await olga.list()).rows
        chat = olga.chat(row.id)
        assert (await chat.read()).turns[0].answer == "Thinking and done"
        await chat.rename("Marzipan")
        await tab.find("//nav//bdi[.='Marzipan']")

        await tab.click("//button[@aria-label='Account']")
        await tab.click("//button[.='Sign out']")
        await eventually(lambda: tab.evaluate("!localStorage.length && !!document.querySelector('.sign-in')"))
