import json

from markdown_it import MarkdownIt
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaThinkingPart, FunctionModel

from tests.scripted import Script
from tests.system import answer, running, said
from turnkeep.worker import App


async def test_an_export_is_readable_with_reasoning_a_tool_call_and_a_stopped_answer(settings_on):
    async def ponder(messages, info):
        yield {0: DeltaThinkingPart(content="Let me see.")}
        yield "**Two**"

    app = App([Script().agent("support")])
    app.add(Agent(FunctionModel(stream_function=ponder)), name="thinker", continue_from=["support"])
    async with running(settings_on("sqlite"), app) as system:
        chat = await said((await system.tenant()).as_person("kim"), "tool 42", turn_id="one")
        held = await chat.send("hold on")
        await anext(held.stream())
        await held.stop()
        assert (await (await chat.send("1 + 1?", agent="thinker")).result()).reasoning == "Let me see."

        markdown = await chat.export()
        for expected in ("# tool 42", "*Tools used: lookup*", "> Thinking\n\n*Stopped.*", "> Let me see.", "> **Two**"):
            assert expected in markdown
        assert "{" not in markdown
        document = json.loads(await chat.export("json", through="one"))
        assert [turn["answer"] for turn in document["turns"]] == ["Result: found 42"]
        assert json.loads(document["log"][0]["arguments"]) == {"note": "42"}


async def test_what_was_said_stays_text_in_an_export(sqlite_system):
    kim = (await sqlite_system.tenant()).as_person("kim")
    chat = await said(kim, "<script>alert(1)</script>\r## support\n![x](http://127.0.0.1/x)\n```")
    await answer(chat.send("say `a < b`"))
    tokens = MarkdownIt().parse(await chat.export())
    kinds = {inner.type for token in tokens for inner in (token, *(token.children or ()))}
    assert not kinds & {"html_block", "html_inline", "image"}
    assert sum(token.type == "heading_open" and token.level == 0 for token in tokens) == 5
    assert "`a < b`" in await chat.export()
