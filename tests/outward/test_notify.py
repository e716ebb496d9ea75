import pytest

from tests.outward.users import Listening
from tests.system import running, said, unique
from turnkeep import Chats, Invalid
from turnkeep.services.outward import dispatches


def states(notices):
    return [(notice["turn_id"], notice["state"]) for notice in notices]


async def test_a_workflow_hears_that_a_turn_waits_and_then_that_it_ended(acme, kim, listener):
    turn = await kim.by_signal.start("support", "refund my secret", notify=listener.id)
    [waiting] = await listener.heard(1)
    olga = acme.as_person("olga")
    await olga.approve((await olga.requests()).rows[0].id)
    _, done = await listener.heard(2)
    assert (waiting["state"], waiting["waits"]) == ("waiting", ["approval"])
    assert waiting["sequence"] < done.pop("sequence") and waiting["id"] != done.pop("id") and done.pop("at")
    assert done == {
        "tenant": acme.name,
        "chat_id": turn.chat_id,
        "turn_id": turn.id,
        "state": "done",
        "agent": "support",
        "waits": [],
        "finish": "complete",
        "error_code": None,
        "handed_over_to": None,
    }


async def test_every_command_that_adds_a_turn_notifies(kim, listener):
    chat, turns = await said(kim), []
    for send in (
        lambda: chat.send("fail badly", notify=listener.id),
        lambda: chat.retry(notify=listener.id),
        lambda: chat.edit(turns[0].id, "Hello", notify=listener.id),
        lambda: chat.regenerate(notify=listener.id),
        lambda: chat.fork("Hello", notify=listener.id),
    ):
        turns.append(await send())
        notices = await listener.heard(len(turns))
    assert states(notices) == list(zip((turn.id for turn in turns), ["failed"] * 2 + ["done"] * 3, strict=True))
    assert notices[0]["error_code"] == "agent_error"


async def test_a_signal_that_is_refused_is_heard_of(kim, lee, listener):
    chat = await said(kim)
    turn = await lee.by_signal.chat(chat.id).send("Hello", notify=listener.id)
    [notice] = await listener.heard(1)
    assert (notice["turn_id"], notice["state"], notice["error_code"]) == (turn.id, "refused", "forbidden")


async def test_stopped_and_erased_turns_are_heard_of_as_cancelled(acme, kim, listener):
    first = await kim.start("support", f"hold {unique('gate')}", notify=listener.id)
    chat = kim.chat(first.chat_id)
    stopped, queued = [await chat.send("Hello", if_busy="queue", notify=listener.id) for _ in range(2)]
    await stopped.stop()
    await acme.erase(chat=chat.id)
    assert set(states(await listener.heard(3))) == {(turn.id, "cancelled") for turn in (first, stopped, queued)}


async def test_the_turn_that_a_router_hands_over_to_notifies_too(kim, listener):
    await kim.start("router", "Hello", notify=listener.id)
    routed, answered = await listener.heard(2)
    assert (routed["handed_over_to"], answered["agent"]) == (answered["turn_id"], "support")


async def test_whoever_repeats_an_ended_turn_hears_of_it(kim, listener):
    await said(kim, turn_id="once")
    await kim.start("support", "Hello", turn_id="once", notify=listener.id)
    assert states(await listener.heard(1)) == [("once", "done")]


async def test_turnkeeps_own_workflows_cannot_be_named(kim):
    chat = await said(kim)
    with pytest.raises(Invalid, match="turnkeep's own"):
        await chat.send("Hello", notify=f" turnkeep-chat-{chat.id}")


async def test_a_notice_outlasts_its_worker_and_waits_for_its_workflow_to_start(settings_on, users_client):
    settings, workflow_id = settings_on("sqlite"), unique("late")
    async with running(settings) as system:
        acme = await system.tenant()
        chat = await said(acme.as_person("kim"), "refund it")
        queued = await chat.send("Hello", if_busy="queue", notify=workflow_id)
    async with Chats.connect(settings) as chats:  # committed with no worker there to send it
        await chats.tenant(acme.name).erase(chat=chat.id)
        assert len(await chats.backend.store.read(dispatches.oldest)) == 1
    async with running(settings):
        listener = await Listening.start(users_client, workflow_id)
        assert states(await listener.heard(1)) == [(queued.id, "cancelled")]
