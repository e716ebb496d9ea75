"""Pictures to and from real model clients."""

import base64
import json
from contextlib import aclosing

import pytest
from agents import ToolOutputImage
from pydantic_ai import BinaryContent

from tests.agents import shop
from tests.agents.sdks import Sdk
from tests.fake_provider import FakeProvider, Reply
from tests.files.agents import CHART, picture
from tests.services.privacy.looking import rows
from tests.system import answer, running, said
from turnkeep.core.parts import files_in
from turnkeep.worker import App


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


@pytest.mark.parametrize("kind", shop.SDKS)
async def test_a_stopped_turn_keeps_the_files_of_its_finished_tools(settings_on, kind):
    encoded = base64.b64encode(CHART).decode()

    def draw():
        if kind == "pydantic_ai":
            return BinaryContent(CHART, media_type="image/png")
        return ToolOutputImage(image_url=f"data:image/png;base64,{encoded}")

    drawing, hanging = Reply(calls=[("draw", {})]), Reply("Half", ending="hang")
    replies = iter([drawing, hanging, "A chart.", drawing, Reply(status=400), hanging, drawing, "Here."])
    async with (
        FakeProvider(lambda request: next(replies)) as provider,
        running(settings_on("sqlite"), App([Sdk(kind, provider.url, "responses").agent(draw)])) as system,
    ):
        kim = (await system.tenant()).as_person("kim")

        async def files_when_stopped(turn):
            async with aclosing(turn.stream()) as events:
                await anext(event async for event in events if event.text)
            await turn.stop()
            return [(await kim.chat(turn.chat_id).file(file.id)).data for file in files_in((await turn.result()).parts)]

        assert await files_when_stopped(turn := await kim.start("helper", "Draw")) == [CHART]
        assert await answer(kim.chat(turn.chat_id).send("What is it?")) == "A chart."
        assert encoded in json.dumps(provider.requests[-1].body)
        assert await files_when_stopped(await (await said(kim, "Draw", "helper")).retry()) == [CHART]
        done = await said(kim, "Draw", "helper")
        assert len(await rows(system, "files", chat_id=done.id)) == 1 and not await rows(system, "uploads")
