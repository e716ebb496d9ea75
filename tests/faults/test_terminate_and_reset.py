"""A chat and a list outlast whatever an operator does to their workflows."""

import pytest

from chaos import workflows
from chaos.load import list_id
from tests.scripted import prompts_in
from tests.system import answer, eventually, running, said
from turnkeep import Chats
from turnkeep.core import wire
from turnkeep.core.commands import Outcome, SendTurn


@pytest.fixture
def system(sqlite_system):
    return sqlite_system


async def upset(temporal, workflow_id, how, place=0.0):
    if how == "terminate":
        assert await workflows.terminate(temporal, workflow_id)
    else:
        assert await workflows.reset(temporal, workflow_id, place, reapply=how == "reset")


EVERY_WAY = pytest.mark.parametrize("how", ["terminate", "reset", "reset and drop messages"])


@EVERY_WAY
async def test_a_chat_goes_on_whole_and_repeats_nothing(system, kim, how):
    chat = await said(kim, "One")
    await answer(chat.send(f"Before the {how}"))
    for title in ("Old", "New"):
        await kim.by_signal.chat(chat.id).rename(title)
    await chat.share(person="lee")
    await chat.unshare(person="lee")
    await upset(system.temporal, wire.chat_workflow(chat.id), how)
    await answer(chat.send("Three"))
    page = await chat.read()
    assert (page.title, page.turn_count, await chat.shares()) == ("New", 3, [])
    assert prompts_in(system.script.requests[-1]) == ["One", f"Before the {how}", "Three"]
    assert len(system.script.requests_with(f"Before the {how}")) == 1


async def test_a_reset_to_before_a_running_turn_takes_it_up_unprompted(system, kim):
    chat = await said(kim, "One")
    for _ in range(4):  # so that halfway through its history, the chat is idle
        await chat.mark_read()
    turn = await chat.send("hold reset")
    queued = await chat.send("Queued", if_busy="queue")
    await system.script.reached("reset")
    await upset(system.temporal, wire.chat_workflow(chat.id), "reset and drop messages", place=0.5)
    system.script.open("reset")

    async def has_ended():
        return (await queued.facts()).state == "done"

    await eventually(has_ended)
    assert (await turn.result()).answer == "Thinking and done"


@EVERY_WAY
async def test_a_list_loses_no_row(system, kim, how):
    chats = []
    for _ in range(5):
        chats.insert(0, (await said(kim)).id)
        await kim.list()
    await upset(system.temporal, wire.list_workflow(await list_id(system.chats, kim)), how, place=0.6)
    assert [row.id for row in (await kim.list()).rows] == chats


@pytest.mark.parametrize("revived_by", ["a later send", "the sweep"])
async def test_signals_that_no_worker_had_read_outlast_a_termination_in_order(settings_on, revived_by):
    async with Chats.connect(settings := settings_on("sqlite")) as chats:
        await (acme := chats.tenant("acme")).configure()
        await acme.put_person("kim", content=True)
        kim = acme.as_person("kim")
        chat = kim.chat((await kim.by_signal.start("support", "One")).chat_id)
        for number in range(25):
            await kim.by_signal.chat(chat.id).rename(f"Title {number}")
        await kim.by_signal.chat(chat.id).send("Two")
        await upset(chats.backend.temporal, wire.chat_workflow(chat.id), "terminate")
        async with running(settings):
            await (chats.sweep() if revived_by == "the sweep" else chat.send("Three", if_busy="queue"))
            page = await chat.read()
    assert page.title == "Title 24"
    assert [turn.message for turn in page.turns] == ["One", "Two", "Three"][: 2 if revived_by == "the sweep" else 3]


async def test_a_raw_signal_that_a_termination_took_has_no_outcome_and_may_be_sent_again(settings_on):
    async with Chats.connect(settings := settings_on("sqlite")) as chats:
        await (acme := chats.tenant("acme")).configure()
        await acme.put_person("kim", content=True)
        kim, temporal = acme.as_person("kim"), chats.backend.temporal
        chat = kim.chat((await kim.by_signal.start("support", "One")).chat_id)
        workflow = temporal.get_workflow_handle(wire.chat_workflow(chat.id))
        raw = SendTurn(id="raw", chat=chat.id, actor=kim.actor, text="Two")
        await workflow.signal("turn", raw)
        await upset(temporal, workflow.id, "terminate")
        async with running(settings):
            await chats.sweep()
            assert await workflow.query(wire.OUTCOME_QUERY, "raw", result_type=Outcome | None) is None
            for _ in range(2):
                await workflow.signal("turn", raw)
            await answer(chat.send("Three", if_busy="queue"))
            assert (await chat.outcome("raw")).status == "applied"
            assert [turn.message for turn in (await chat.read()).turns] == ["One", "Two", "Three"]
