"""The list of a person in 200 teams against that of one in 2, on PostgreSQL among a million list rows."""

from functools import partial

from sqlalchemy import Text, cast, func, insert, select, text, true

from benchmarks import work
from benchmarks.rig import apart, medians, publish_lists, rig, table
from benchmarks.wide import answered
from tests.services.lists.seed import seed_chats, seed_team
from turnkeep.services.search import index
from turnkeep.store import tables

FEW, MANY, CHATS_A_TEAM, RARE_CHATS = 2, 200, 50, 25
LIST_ROWS, CROWD, ROUNDS = 1_000_000, 5000, 40
_DAY = 86_400 * 10**6


def _copy_rows(tx, copies):
    """Other people's rows, which fill the tables and indexes but do not open."""
    numbers = func.generate_series(1, copies).table_valued("number").render_derived()
    renamed = {"id", "chat_id", "list_id", "owner_id", "grantee_id", "person_id", "team_id", "opening"}
    for each in (tables.chats, tables.shares, tables.list_rows, tables.memberships):
        columns = [func.md5(one + cast(numbers.c.number, Text)) if one.name in renamed else one for one in each.c]
        tx.run(insert(each).from_select(each.c.keys(), select(*columns).select_from(each.join(numbers, true()))))
    tx.run(text("ANALYZE"))  # as autovacuum would, in time


async def _seed(chats):
    """The teams' chats alternate in time, so a page has its rows from as many teams as it can."""
    tenant, store, teams = chats.tenant("bench"), chats.backend.store, [f"team-{n}" for n in range(MANY)]
    await tenant.put_person("few", content=True, teams=teams[:FEW])
    await tenant.put_person("many", content=True, teams=teams)
    for team in teams[:FEW]:
        await seed_chats(chats, tenant, "kim", RARE_CHATS, team=team, agent="rare", apart=_DAY)
    for team in teams:
        await seed_chats(chats, tenant, "kim", CHATS_A_TEAM, team=team, agent="bench", apart=_DAY)
    after = ""
    while after is not None:
        after = await index.build_batch(store, after)
    await publish_lists(chats)
    await store.write(_copy_rows, LIST_ROWS // (2 * MANY * CHATS_A_TEAM))
    return tenant.as_person("few"), tenant.as_person("many")


async def _calls(person):
    """Each gives a full page."""
    third = (await person.list(limit=40)).cursor
    calls = {
        "the first page": person.list,
        "the third page": partial(person.list, cursor=third),
        "a page of 100": partial(person.list, limit=100),
        "with the agent of most chats": partial(person.list, agent="bench"),
        "with a rare agent": partial(person.list, agent="rare"),
        "shared": partial(person.list, shared=True),
        "shared, the third page": partial(
            person.list, shared=True, cursor=(await person.list(shared=True, limit=40)).cursor
        ),
        "shared, with a rare agent": partial(person.list, shared=True, agent="rare"),
        "a search for a common word": partial(person.search, "chat"),
    }
    for call in calls.values():
        assert (await call()).cursor
    return calls | {"the archive, which is empty": partial(person.list, archived=True)}


async def _turns(chats, kim):
    sends = []
    for size in (FEW, CROWD):
        await seed_team(chats, chats.tenant("bench"), f"of-{size}", size)
        chat = kim.chat((await (await kim.start("bench", "plain")).result()).chat_id)
        await chat.share(team=f"of-{size}")
        sends.append(lambda chat=chat: answered(chat.send(work.message("plain"))))
    return await medians(ROUNDS, *sends)


async def main():
    async with rig() as servers, apart(servers.settings("PostgreSQL")) as (chats, kim, _):
        few, many = [await _calls(person) for person in await _seed(chats)]
        rows = [(name, *await medians(ROUNDS, few[name], many[name])) for name in few]
        rows.append((f"a turn in a chat of a team of {FEW}, and of {CROWD:,}", *await _turns(chats, kim)))
    table(["ms", f"in {FEW} teams", f"in {MANY}", "ratio"], [(*row, f"{row[2] / row[1]:.2f}") for row in rows])
