"""The database's work for a turn, in steps of SQLite's virtual machine: a row that is passed over counts too."""

from collections import Counter

import pytest
from msgspec.structs import replace
from sqlalchemy import event, select

from tests.system import answer, running, said
from turnkeep.services.access.context import load_chat
from turnkeep.services.chats import changing
from turnkeep.store.content import insert_copy
from turnkeep.store.tables import turns


def repeat_first_turn(tx, chat_id, count):
    chat = load_chat(tx, chat_id, lock=True).chat
    first = tx.one(select(turns).filter_by(chat_id=chat_id, number=1))._asdict()
    for number in range(2, count + 1):
        insert_copy(tx, turns, first, id=f"{chat_id}/{number}", number=number, parent=number - 1, depth=number)
    changing.save(tx, chat, replace(chat, turns=count, head=count, depth=count, latest_turn=f"{chat_id}/{count}"))


async def chat_with(system, person, count):
    chat = await said(person)
    await system.chats.backend.store.write(repeat_first_turn, chat.id, count)
    await answer(chat.send("pin: tea"))
    return chat


class Steps:
    """Of each statement on `turns`, its longest run: how often a waiting reader looks is a matter of timing."""

    def __init__(self, engine):
        self._runs = []
        event.listen(engine, "before_cursor_execute", self._watch)

    def _watch(self, connection, cursor, statement, *_):
        self._runs.append((statement, steps := []))
        cursor.connection.set_progress_handler(lambda: steps.append(1), 1)

    async def of(self, work):
        self._runs.clear()
        await work
        longest = Counter()
        for statement, steps in self._runs:
            longest[statement] = max(longest[statement], len(steps) * ("turns" in statement))
        return longest.total()


@pytest.mark.slow
async def test_turn_5000_costs_what_turn_50_does_also_after_50_versions_of_a_turn(settings_on):
    async with running(settings_on("sqlite")) as system:
        kim = (await system.tenant()).as_person("kim")
        short, long = await chat_with(system, kim, 49), await chat_with(system, kim, 4999)
        for chat, versions in ((short, 2), (long, 50)):
            first = await (await chat.send("Again")).result()
            queued = [await chat.regenerate(first.id, if_busy="queue") for _ in range(versions - 1)]
            assert len((await queued[-1].result()).versions) == versions
        steps = Steps(system.chats.backend.store.engine)

        async def costs(chat):
            sent = await steps.of(answer(chat.send("Next")))
            latest = (await chat.facts()).latest_turn
            return [sent, await steps.of(answer(chat.regenerate(latest))), await steps.of(chat.switch(latest))]

        for early, late in zip(await costs(short), await costs(long), strict=True):
            assert 0 < late <= 1.05 * early

        await answer(long.edit(f"{long.id}/49", "Back near the start"))  # 4,950 turns now lie between it and its parent
        assert await steps.of(answer(long.send("Next"))) <= 1.05 * await steps.of(answer(short.send("Next")))
