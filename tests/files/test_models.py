"""Pictures to and from real model clients."""

import base64
import json

from tests.agents import shop
from tests.fake_provider import FakeProvider, Reply
from tests.files.agents import CHART, picture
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


async def test_a_picture_that_a_model_makes_can_be_fetched_as_soon_as_it_is_announced(settings_on, tmp_path):
    url = f"data:image/png;base64,{base64.b64encode(CHART).decode()}"
    delta = {"content": "Here.", "images": [{"image_url": {"url": url}}]}
    chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}]})
    reply = Reply(body=f"data: {chunk}\n\ndata: [DONE]\n\n", headers={"content-type": "text/event-stream"})
    async with (
        FakeProvider(reply) as provider,
        running(settings_on("sqlite"), shop.shop(provider.url, tmp_path)) as system,
    ):
        kim = (await system.tenant()).as_person("kim")
        turn = await kim.start("remote", "Draw")
        chat = kim.chat(turn.chat_id)
        fetched = {
            event.part.id: await chat.file(event.part.id) async for event in turn.stream() if event.type == "file"
        }
        [(file_id, file)] = fetched.items()
        assert (file.data, (await turn.result()).parts[-1].id) == (CHART, file_id)
        assert f"ID {file_id}" in await chat.export()
