"""What real model classes send for a message that is only a picture."""

import base64

from tests.agents import shop
from tests.fake_provider import FakeProvider
from tests.files.agents import picture
from tests.system import answer, running


async def test_each_kind_of_agent_sends_a_picture_in_its_turn_and_in_the_next(settings_on, tmp_path):
    async with (
        FakeProvider("A shelf.") as provider,
        running(settings_on("sqlite"), shop.shop(provider.url, tmp_path)) as system,
    ):
        kim = (await system.tenant()).as_person("kim")
        for agent in (*shop.SDKS, "remote"):
            file = picture()
            done = await (await kim.start(agent, files=[file])).result()
            assert (done.answer, await answer(kim.chat(done.chat_id).send("Sure?"))) == ("A shelf.", "A shelf.")
            first, second = provider.requests[-2:]
            assert first.said("image") == second.said("image") == [base64.b64encode(file.data).decode()]
            assert second.said("user") == ["[Attached: shelf.png]", "Sure?"]
