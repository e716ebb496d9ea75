"""On PostgreSQL a chat is loaded without a lock. A change that comes before the commit must not be lost or missed."""

import asyncio

import pytest

from tests.system import answer, said, unique
from turnkeep import History
from turnkeep.core.stream import Event
from turnkeep.core.wire import Work
from turnkeep.services.chats import changing
from turnkeep.services.turns import attempts
from turnkeep.services.turns.attempts import Progress, Superseded
from turnkeep.store import tables


@pytest.fixture
def system(postgres_system):
    return postgres_system


@pytest.fixture
def before_the_next_commit(system, monkeypatch):
    """Runs SQL on another connection, between the next load of a chat and its commit."""

    def arrange(statement):
        def commit(change):
            monkeypatch.undo()
            with system.chats.backend.store.engine.connect() as other:
                other.execute(statement)
            return change.commit()

        monkeypatch.setattr(changing.ChatChange, "commit", commit)

    return arrange


async def test_a_command_is_decided_again_if_its_chat_changed(kim, before_the_next_commit):
    chat, chats = await said(kim), tables.chats
    before_the_next_commit(chats.update().filter_by(id=chat.id).values(version=chats.c.version + 1, owner_id="other"))
    assert (await (await kim.by_signal.chat(chat.id).rename("Mine")).outcome()).code == "forbidden"


async def test_of_two_chats_that_take_one_turn_id_together_one_gets_it(kim):
    chats = [await said(kim) for _ in range(4)]
    sent = await asyncio.gather(*(answer(chat.send("Hi", turn_id="one")) for chat in chats), return_exceptions=True)
    assert sorted(getattr(each, "code", each) for each in sent) == ["Echo: Hi", *["already_exists"] * 3]


async def test_a_superseded_attempt_adds_nothing_to_the_stream(system, kim):
    store, gate = system.chats.backend.store, unique("gate")
    turn = await kim.start("support", f"hush {gate}")
    await system.script.reached(gate)
    claim = await store.write(attempts.claim, turn.chat_id, Work(1), lambda _: History())
    await turn.stop()
    with pytest.raises(Superseded):
        await store.write(attempts.save_progress, claim, Progress([Event("text", "Late", offset=1)]))
    assert [event.type async for event in turn.stream()] == ["end"]


@pytest.mark.parametrize("name", ["O'Brien'); DROP TABLE chats; --", "100% %s %(chat)s \\' $1 \\x00"])
async def test_a_name_in_a_batch_stays_text(acme, name):
    await acme.put_person(name, content=True)
    chat = await said(acme.as_person(name), turn_id=name)
    page = await chat.read()
    assert (page.owner, page.turns[0].sender, page.turns[0].id, page.turns[0].state) == (name, name, name, "done")
