"""What must cost the same with ten guests in a tenant and with 100,000: a first sign-in, a send and a list."""

import itertools
from contextlib import AsyncExitStack

from sqlalchemy import text

from benchmarks import work
from benchmarks.rig import DATABASES, apart, medians, rig, table
from tests.services.lists.seed import seed_guests

SIZES, ROUNDS = (10, 100_000), 50
MEASURES = ("a first sign-in", "a first message, to its answer", "a later message, to its answer", "a list")


async def calls_among(chats, count):
    """One call for each measure, in a tenant of so many guests, each of whom has a chat."""
    tenant, numbers, new = chats.tenant("bench"), itertools.count(), []
    await tenant.configure(guest_turns_per_minute=10_000)
    await seed_guests(chats, tenant, count)
    if (store := chats.backend.store).engine.dialect.name == "postgresql":  # as autovacuum would, in time
        await store.write(lambda tx: tx.run(text("ANALYZE")))
    regular = await tenant.sign_in("regular")
    first = await regular.start("shop", work.message("plain"))
    await first.result()

    async def sign_in():
        new.append(await tenant.sign_in(f"new-{next(numbers)}"))

    async def start():
        await (await new.pop().start("shop", work.message("plain"))).result()

    async def send():
        await (await regular.chat(first.chat_id).send(work.message("plain"))).result()

    return sign_in, start, send, regular.list


async def main():
    rows = []
    for database in DATABASES:
        async with rig() as servers, AsyncExitStack() as stack:
            calls = []
            for count in SIZES:  # a database each, so that a scan of a table would show
                chats, _, _ = await stack.enter_async_context(apart(servers.settings(database)))
                calls.append(await calls_among(chats, count))
            for measure, pair in zip(MEASURES, zip(*calls, strict=True), strict=True):
                few, many = await medians(ROUNDS, *pair)
                rows.append([measure, database, few, many, f"{many / few:.2f}"])
    table(["ms", "database", *(f"{count:,} guests" for count in SIZES), "ratio"], rows)
