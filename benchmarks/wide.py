"""Every other operation on both databases, at a usual size and at ten times that."""

import uuid
from datetime import timedelta

from msgspec.structs import replace

from benchmarks.rig import DATABASES, longest_stall, medians, person_in, rig, table, timed
from benchmarks.worker import bench_app
from tests.services.lists.seed import seed_chats
from tests.system import Clock
from turnkeep.core.limits import MIB
from turnkeep.services.access.context import load_chat
from turnkeep.services.chats import changing
from turnkeep.store import tables
from turnkeep.store.content import insert_copy

KILOBYTE, MEGABYTE = "Grüße, 你好 " * 66, "é" * (MIB // 2)
SHAPES = {"100 and 1,000 turns of 1 KB": (KILOBYTE, 100), "4 and 40 turns of 1 MiB": (MEGABYTE, 4)}


def _repeat_first_turn(tx, chat_id, count):
    chat = load_chat(tx, chat_id, lock=True).chat
    first = tx.one(tables.turns.select().filter_by(chat_id=chat_id, number=1))
    for number in range(2, count + 1):
        place = {"number": number, "parent": number - 1, "depth": number}
        insert_copy(tx, tables.turns, first._asdict(), **place, id=(latest := str(uuid.uuid4())))
    changing.save(tx, chat, replace(chat, turns=count, head=count, depth=count, latest_turn=latest))


async def long_chat(chats, kim, text, count, agent="bench"):
    first = await kim.start(agent, text)
    await first.settled()
    await chats.backend.store.write(_repeat_first_turn, first.chat_id, count)
    return kim.chat(first.chat_id)


async def answered(sending):
    await (await sending).result()


async def on_a_chat(chats, kim, clock, text, count):
    tenant, chat = chats.tenant("bench"), await long_chat(chats, kim, text, count)

    async def share():
        await chat.share(person="lee")
        await chat.unshare(person="lee")

    figures = {}
    figures["share and unshare"], figures["read 4 turns"] = await medians(9, share, lambda: chat.read(limit=4))
    [figures["a turn of that size"]] = await medians(3, lambda: answered(chat.send(text)))
    figures["fork"], figures["the loop's longest stall in it"] = await longest_stall(answered(chat.fork("Hi")))
    figures["export"], figures["the loop's longest stall in that"] = await longest_stall(chat.export())

    careful = await long_chat(chats, kim, text, count, "careful")
    waiting = await careful.send("tool")
    await waiting.settled()
    [request] = (await kim.requests()).rows
    figures["approve, to a 400 ms answer"] = await timed(kim.approve(request.id)) + await timed(waiting.result())
    figures["erase"] = await timed(tenant.erase(chat=chat.id))
    clock.advance(timedelta(days=2))
    figures["sweep"] = await timed(chats.sweep())
    return figures


async def on_a_tenant(chats, kim, clock, count):
    tenant = chats.tenant("bench")
    await seed_chats(chats, tenant, "kim", count)
    await kim.list()
    return {
        "rotate the tenant's key": await timed(tenant.rotate_key()),
        "erase their owner": await timed(tenant.erase(owner="kim")),
    }


async def column(servers, database, measure, *arguments):
    clock = Clock()
    async with bench_app().running(servers.settings(database, clock=clock)) as chats:
        await person_in(chats, "lee")
        return await measure(chats, await person_in(chats, retention=timedelta(days=1)), clock, *arguments)


async def main():
    cases = {title: (on_a_chat, [text], count) for title, (text, count) in SHAPES.items()}
    cases["500 and 5,000 chats"] = on_a_tenant, [], 500
    async with rig() as servers:
        await column(servers, "SQLite", on_a_chat, KILOBYTE, 2)  # loads what is imported on first use
        for title, (measure, arguments, count) in cases.items():
            sizes = [(database, times) for database in DATABASES for times in (1, 10)]
            columns = [await column(servers, database, measure, *arguments, count * times) for database, times in sizes]
            head = [f"ms, at {title}", *(database if times == 1 else "10x" for database, times in sizes)]
            table(head, [[name, *(each[name] for each in columns)] for name in columns[0]])
