"""The backstop wakes a watch whose topic is no longer as its owner knows it."""

import asyncio
from contextlib import asynccontextmanager

from turnkeep.store import wakeups
from turnkeep.store.engine import make_engine, parse_url


@asynccontextmanager
async def comparing(tmp_path, monkeypatch):
    """Gives wake-ups, and a function that has the backstop find this mark for every topic."""
    monkeypatch.setattr(wakeups, "RECHECK_SECONDS", 0)
    asked = asyncio.Queue()

    async def marks(topics):
        asked.put_nowait(answer := asyncio.Future())
        return dict.fromkeys(topics, await answer)

    async def find(mark):
        (await asked.get()).set_result(mark)
        asked.put_nowait(await asked.get())  # the comparison is over once the next has begun

    made = wakeups.Wakeups(make_engine(parse_url(f"sqlite:///{tmp_path}/empty.db"), create=True), marks)
    try:
        yield made, find
    finally:
        await made.close()


async def test_only_a_watch_that_knows_the_mark_sleeps_on(tmp_path, monkeypatch):
    async with comparing(tmp_path, monkeypatch) as (made, find):
        with made.watch("a") as knowing, made.watch("a") as behind:
            knowing.seen["a"], behind.seen["a"] = 2, 1
            await find(2)
            assert [await each.woken(0) for each in (knowing, behind)] == [set(), {"a"}]
            with made.watch("a") as new:
                await find(2)
                assert [await each.woken(0) for each in (knowing, behind, new)] == [set(), set(), {"a"}]


async def test_a_change_that_is_undone_unannounced_is_noticed(tmp_path, monkeypatch):
    async with comparing(tmp_path, monkeypatch) as (made, find):
        with made.watch("requests") as watch:
            watch.seen["requests"] = "none open"
            made.wake(["requests"])  # one opens, and the word of its closing is lost
            assert await watch.woken(0) == {"requests"}
            await find("none open")
            assert await watch.woken(0) == {"requests"}
