import json

import pytest

from tests.system import answer, running, said
from turnkeep import Invalid, Misconfigured, NoConversationInput, OtherAgent, current_turn, hand_over, wait_for_event
from turnkeep.worker import App

MESSAGE = {"message": {"type": "string", "maxLength": 20}}
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}


async def shows(received):
    return f"{current_turn().agent} got {json.dumps(received)}"


async def router(transcript):
    text = transcript.splitlines()[-1]
    if "later" in text:
        await wait_for_event("go")
    if "buy" in text or "mend" in text:
        await hand_over("sales" if "buy" in text else "support")
    if "slowly" in text:
        await wait_for_event("go")
    return "One moment."


async def usurper(text):
    return await hand_over("sales")


@pytest.fixture(scope="module")
async def acme(settings_on):
    app = App([usurper])
    app.add(router, name="Ask", router=True)
    app.add(shows, name="support")
    app.add(shows, name="sales", continue_from=["support"])
    app.add(shows, name="form", input_schema={"type": "object", "properties": MESSAGE | ORDER["properties"]})
    app.add(shows, name="orders", input_schema=ORDER)
    app.add(shows, name="strict", input_schema={"properties": MESSAGE, "required": ["message", "order"]})
    app.add(shows, name="numeric", input_schema={"properties": {"message": {"type": "integer"}}})
    app.add(shows, name="nightly", flow=True)
    async with running(settings_on("sqlite"), app) as system:
        yield await system.tenant()


async def test_the_catalog_says_which_agents_can_chat_and_why_not(kim):
    entries = {entry.name: entry for entry in await kim.agents()}
    assert [entries[name].conversation_input for name in ("support", "form")] == ["text", "object"]
    for name, why in {"orders": '"message"', "numeric": '"message"', "strict": "'order'", "nightly": "flow"}.items():
        assert entries[name].conversation_input is None and why in entries[name].why_not
        with pytest.raises(NoConversationInput, match=why):
            await kim.start(name, "Hi")


async def test_an_agent_with_a_schema_receives_the_object(kim):
    assert await answer(kim.start("form", "Hi")) == 'form got {"message": "Hi"}'
    with pytest.raises(Invalid, match="maxLength") as refused:
        await kim.start("form", "A secret that is too long")
    assert "secret" not in str(refused.value)


async def test_what_cannot_chat_runs_as_a_job(kim):
    assert await answer(kim.start("orders", {"order": 42}, trigger="routine")) == 'orders got {"order": 42}'
    assert await answer(kim.start("nightly", "Go", trigger="routine")) == 'nightly got "Go"'
    with pytest.raises(Invalid, match="required"):
        await kim.start("orders", {}, trigger="routine")


async def test_another_agent_takes_over_only_if_it_names_the_present_one(kim):
    chat = await said(kim, "Hi")
    assert (await answer(chat.send("Price?", agent="sales"))).startswith("sales got")
    assert (await answer(chat.send("And?"))).startswith("sales got")
    with pytest.raises(OtherAgent):
        await chat.send("Back", agent="support")


async def test_any_agent_may_follow_the_router(kim):
    chat = await said(kim, "Hi", agent="ask")
    assert (await answer(chat.send("Help", agent="support"))).startswith("support got")


async def test_the_router_hands_over_from_inside_its_turn_and_no_other_agent_can(kim):
    routed = await (await kim.start("Ask", "I want to buy")).result()
    followed = await kim.chat(routed.chat_id).turn(routed.handed_over_to).result()
    assert (followed.agent, followed.sender, followed.message) == ("sales", "kim", "I want to buy")
    assert "One moment." in followed.answer
    assert (
        "Only the agent that is registered as the router" in (await (await kim.start("usurper", "Hi")).result()).error
    )


@pytest.mark.parametrize("by_interrupt", [False, True])
async def test_stopping_the_router_stops_its_hand_over_too(kim, by_interrupt):
    routed = await kim.start("Ask", "I want to buy, slowly")
    await routed.settled()
    chat = kim.chat(routed.chat_id)
    if not by_interrupt:
        await routed.stop()
    await answer(chat.send("No, wait", if_busy="interrupt" if by_interrupt else "refuse"))
    page = await chat.read()
    ended = [(turn.agent, turn.state) for turn in page.turns]
    assert ended == [("Ask", "cancelled"), ("sales", "cancelled"), ("Ask", "done")]
    assert (page.state, page.queued) == ("done", 0)


async def test_each_message_that_was_queued_for_the_router_is_handed_over(acme, kim):
    chat = await said(kim, "I want to buy, later", agent="Ask")
    queued = await chat.send("And mend this", if_busy="queue")
    await acme.as_person("olga").chat(chat.id).send_event("go")
    routed = await queued.result()
    assert routed.error is None
    assert (await chat.turn(routed.handed_over_to).result()).answer.startswith("support got")


async def test_a_hand_over_does_not_run_once_its_sender_has_lost_access(acme, kim, lee):
    chat = await said(kim, "Hi", agent="Ask")
    await chat.share(person="lee")
    routed = await (await lee.chat(chat.id).send("I want to buy, slowly")).settled()
    await chat.unshare(person="lee")
    await acme.as_person("olga").chat(chat.id).send_event("go")
    followed = await chat.turn(routed.handed_over_to).result()
    assert (followed.state, (await chat.facts()).agent) == ("failed", "Ask")


async def test_a_first_message_is_handed_over_without_the_content_permission(acme):
    await acme.put_service("form")
    form = acme.as_service("form")
    routed = await (await form.start("Ask", "I want to buy")).settled()
    assert (await form.chat(routed.chat_id).turn(routed.handed_over_to).settled()).state == "done"


@pytest.mark.parametrize(
    "options",
    [{"name": "SHOWS"}, {"name": " "}, {"name": "x", "router": True}, {"name": "x", "input_schema": {"type": 3}}],
)
def test_a_mistake_in_adding_an_agent_is_named_at_once(options):
    app = App()
    app.add(shows, router=True)
    with pytest.raises(Misconfigured):
        app.add(shows, **options)
