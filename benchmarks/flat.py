"""What must cost the same at any size: a turn, a page of a chat, a page of a list, and a worker's memory."""

import asyncio
import sys

from benchmarks import work
from benchmarks.rig import apart, medians, memory_mb, rig, table
from tests.services.lists.seed import seed_chats

LONG_CHAT, LONG_LIST, MANY_CHATS = 5000, 10_000, 10_000


async def turn(chat):
    async for _ in (await chat.send(work.message("plain"))).stream():
        pass


async def chat_of(person, turns):
    first = await person.start("bench", work.message("plain"))
    await first.result()
    chat = person.chat(first.chat_id)
    for _ in range(turns - 1):
        await turn(chat)
    return chat


async def long_chat(servers):
    async with apart(servers.settings("PostgreSQL")) as (_, kim, worker):
        long = await chat_of(kim, 50)
        memory = [memory_mb(worker)]
        for _ in range(LONG_CHAT - 75):
            await turn(long)
        short = await chat_of(kim, 25)
        took = await medians(50, lambda: turn(short), lambda: turn(long))
        memory.append(memory_mb(worker))
        return [
            ["a turn, ms: turns around 50, around 5,000", *took],
            ["the worker's memory then, MB", *memory],
            ["the newest page of those chats, ms", *await medians(50, short.read, long.read)],
        ]


async def long_list(servers):
    settings, rows = servers.settings("PostgreSQL"), []
    for cached in (True, False):
        async with apart(settings, **{} if cached else {"BENCH_UNCACHED": "1"}) as (chats, _, _):
            tenant = chats.tenant("bench")
            people = [tenant.as_person(name) for name in ("few", "many")]
            for person, count in zip(people, (20, LONG_LIST), strict=True) if cached else ():
                await tenant.put_person(person.actor.name, content=True)
                await seed_chats(chats, tenant, person.actor.name, count)
                for row in (await person.list(limit=10)).rows:  # leaves signals for a cold query to replay
                    await person.chat(row.id).mark_read()
                    await person.list()
            await medians(2, *(person.list for person in people))
            took = await medians(50, *(person.list for person in people))
            rows.append([f"first page of a list of 20, of 10,000, {'warm' if cached else 'not cached'}, ms", *took])
    return rows


async def many_chats(servers):
    async with apart(servers.settings("PostgreSQL")) as (_, kim, worker):

        async def start(count):
            for _ in range(count // 16):
                await asyncio.gather(*(chat_of(kim, 1) for _ in range(16)))
            return memory_mb(worker)

        return [
            ["the worker's memory after 2,000 chats, 10,000, MB", await start(2000), await start(MANY_CHATS - 2000)]
        ]


async def start_up():
    async def python(*arguments):
        child = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=asyncio.subprocess.DEVNULL)
        assert await child.wait() == 0

    commands = {
        "`import turnkeep`": ("-c", "import turnkeep"),
        "`from turnkeep import Chats`": ("-c", "from turnkeep import Chats"),
        "`turnkeep --help`": ("-m", "turnkeep", "--help"),
        "`import pydantic_ai, agents`": ("-c", "import pydantic_ai, agents"),
    }
    took = await medians(5, *(lambda arguments=arguments: python(*arguments) for arguments in commands.values()))
    table(["a new process", "ms"], zip(commands, took, strict=True))


async def main():
    rows = []
    for measure in (long_chat, long_list, many_chats):
        async with rig(tuned=True) as servers:  # by default, Temporal would hold each of 5,000 turns at 100 ms
            rows += await measure(servers)
    table(["measure", "small", "large", "ratio"], [[*row, f"{row[2] / row[1]:.2f}"] for row in rows])
    await start_up()
