"""Tries each stated limit just under, just over and far over. `test_limits.py` runs it with capped memory and time."""

import asyncio
import resource
from datetime import timedelta

from turnkeep import Settings, TooLarge
from turnkeep.core.stream import text_of
from turnkeep.core.text import CUT_MARK
from turnkeep.worker import App

MIB = 2**20
FAR = 50 * MIB
MEMORY, CPU_SECONDS = 1024 * MIB, 120


async def measure(message):
    """Says as much as `say N` asks for, never ends on `hang`, and otherwise gives the message's size."""
    last = message[-20:].splitlines()[-1]
    if last == "hang":
        await asyncio.Future()
    yield "x" * int(last[4:]) if last.startswith("say ") else str(len(message))


async def too_large(call, *sizes):
    for size in sizes:
        try:
            await call(size)
        except TooLarge:
            continue
        raise AssertionError(f"{size} was taken")


async def messages(kim):
    for letter in ("a", "\x01", "\0", "中", "😀", "\ud83d"):
        kept = letter.replace("\ud83d", "\ufffd")
        count = MIB // len(kept.encode())
        done = await (await kim.start("measure", letter * count)).result()
        assert (done.message, done.answer) == (kept * count, str(count)), ascii(letter)
        await too_large(lambda size, letter=letter: kim.start("measure", letter * size), count + 1, FAR)
    assert len((await kim.list()).rows) == 6


async def answers(kim):
    for size, is_cut in ((4 * MIB, False), (4 * MIB + 1, True), (15 * MIB, True)):
        turn = await kim.start("measure", f"say {size}")
        answer = (await turn.result()).answer
        assert (len(answer), answer.endswith(CUT_MARK)) == (4 * MIB, is_cut)
        assert text_of([event async for event in turn.stream()]) == answer
    assert "16 MiB" in (await (await kim.start("measure", f"say {FAR}")).result()).error


async def pins_and_the_queue(kim):
    chat = kim.chat((await kim.start("measure", "hang")).chat_id)
    await too_large(lambda size: chat.send("pin: " + "x" * size, if_busy="queue"), 2049, MIB - 5)
    signals = kim.by_signal.chat(chat.id)
    for number in range(50):
        await signals.send(f"pin: {number:02048}")
    await too_large(lambda _: chat.send("pin: one more", if_busy="queue"), 51)
    for _ in range(50):
        await signals.send("Queued")
    await too_large(lambda _: chat.send("One more", if_busy="queue"), 101)
    page = await chat.read(limit=200)
    assert (page.queued, len(page.turns), len(page.pins)) == (100, 101, 50)
    await too_large(lambda size: chat.read(limit=size), 201, 10**30)
    await too_large(lambda size: kim.list(limit=size), 201, 10**30)


async def names_and_reasons(chats):
    name = "😀" * 200
    tenant = chats.tenant(name)
    await tenant.configure()
    await tenant.put_person(name, content=True, teams=[name])
    person = tenant.as_person(name)
    turn = await person.start("measure", "Hi", turn_id=name, data_subject=name)
    assert (await turn.result()).id == name
    chat, outsider = person.chat(turn.chat_id), tenant.as_operator().chat(turn.chat_id)
    await too_large(lambda size: tenant.put_person("x" * size), 201, FAR)
    await too_large(lambda size: chat.send("Hi", turn_id="x" * size), 201, FAR)
    await too_large(lambda size: chat.rename("x" * size), 81, FAR)
    await too_large(lambda size: outsider.read(reason="x" * size), 2001, FAR)
    await chat.rename("😀" * 80)
    await outsider.read(reason="😀" * 2000)
    page = await chat.read()
    assert (page.title, page.data_subject, page.reads[0].reason) == ("😀" * 80, name, "😀" * 2000)


async def main():
    app = App([measure], worker_options={"graceful_shutdown_timeout": timedelta(0)})
    async with app.running(Settings.from_env(timeout=60)) as chats:
        tenant = chats.tenant("acme")
        await tenant.configure()
        await tenant.put_person("kim", content=True)
        for check in (messages, answers, pins_and_the_queue):
            await check(tenant.as_person("kim"))
        await names_and_reasons(chats)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    asyncio.run(main())
    print("All limits hold.")
