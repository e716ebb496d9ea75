"""Large lists and teams. The full sizes run with `pytest -m scale tests/services/lists`."""

import asyncio

import pytest

from tests.services.access.helpers import every_row, list_workflow, listed
from tests.services.lists.seed import seed_chats, seed_team
from tests.system import answer, running
from turnkeep.workflows import chat_list


def sizes(small, full):
    marks = pytest.mark.scale, pytest.mark.timeout(1800)
    return [("sqlite", small), *(pytest.param(database, full, marks=marks) for database in ("sqlite", "postgres"))]


@pytest.fixture
async def system(new_settings, size, monkeypatch, caplog):
    if size <= 2000:
        monkeypatch.setattr(chat_list, "RUN_SIGNALS", 2)
    async with running(new_settings()) as system:
        yield system
    logged = " ".join(record.getMessage() for record in caplog.get_records("call"))
    assert "TMPRL1101" not in logged, "a workflow task ran into Temporal's deadlock limit"


async def run_of(workflow):
    return (await workflow.describe()).run_id


@pytest.mark.slow
@pytest.mark.parametrize(("database", "size"), sizes(2000, 100_000))
async def test_a_person_with_many_chats_pages_through_them_across_continue_as_new(system, acme, kim, size):
    seeded = await seed_chats(system.chats, acme, "kim", size, at_a_time=7)
    workflow, first = await list_workflow(system, acme, "kim"), await kim.list(limit=200)

    run, oldest = await run_of(workflow), kim.chat(seeded[-1].id)
    while await run_of(workflow) == run:
        await oldest.mark_read()
        await kim.list(limit=1)
    rest = await every_row(lambda limit, cursor=first.cursor: kim.list(limit=limit, cursor=cursor), limit=200)
    assert [(row.id, row.title) for row in first.rows + rest] == [(chat.id, chat.title) for chat in seeded]

    await oldest.pin()
    await kim.chat(seeded[0].id).archive()
    assert await answer(kim.chat(seeded[size // 2].id).send("say Back")) == "Back"
    top = [seeded[-1].id, seeded[size // 2].id, seeded[1].id]
    assert [row.id for row in (await kim.list(limit=3)).rows] == top
    await workflow.terminate()
    assert [row.id for row in (await kim.list(limit=3)).rows] == top
    assert await listed(kim, archived=True) == [seeded[0].id]


@pytest.mark.parametrize(("database", "size"), sizes(12, 5000))
async def test_everyone_in_a_large_team_pages_through_its_chats(system, acme, kim, size):
    people = [acme.as_person(name) for name in await seed_team(system.chats, acme, "desk", size)]
    order = [chat.id for chat in await seed_chats(system.chats, acme, "kim", 30, team="desk", at_a_time=4)]
    busy = kim.chat(order[0])

    for start in range(0, size, 25):
        lists = await asyncio.gather(*(listed(person, limit=20) for person in people[start : start + 25]))
        assert lists == [order] * len(lists)
        await answer(busy.send("More"))

    await busy.unshare(team="desk")
    assert await listed(people[-1], limit=20) == order[1:]
