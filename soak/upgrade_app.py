"""The app of the upgrade check. Run as a program under the old release, it leaves chats in every state."""

import asyncio
import json
import sys
from pathlib import Path

from tests.agents.sdks import Sdk
from turnkeep import current_turn
from turnkeep.worker import App

SDKS = ("pydantic_ai", "openai_agents")


def ran(folder, turn_id):
    notes = Path(folder, turn_id)
    return notes.read_text().split() if notes.exists() else []


def shop(url, folder):
    def note(tool):
        with Path(folder, current_turn().turn_id).open("a") as notes:
            print(tool, file=notes)

    async def charge() -> str:
        note("charge")
        return "charged"

    async def ship() -> str:
        """Never returns the first time."""
        note("ship")
        if ran(folder, current_turn().turn_id).count("ship") == 1:
            await asyncio.Future()
        return "shipped"

    async def refund() -> str:
        note("refund")
        return "refunded"

    return App([Sdk(kind, url).agent(charge, ship, guarded=[refund], name=kind) for kind in SDKS])


async def leave_chats(url, folder):
    async with shop(url, folder).running() as chats:
        acme = chats.tenant("acme")
        await acme.configure()
        for name, role in {"kim": "member", "lee": "member", "olga": "operator"}.items():
            await acme.put_person(name, role=role, content=True)
        kim, left = acme.as_person("kim"), {}
        for kind in SDKS:
            idle = await kim.start(kind, "Remember the okapi", turn_id=f"{kind}-idle", data_subject="Ann@Example.com")
            await idle.result()
            await kim.chat(idle.chat_id).share(person="lee")
            waiting = await kim.start(kind, "charge refund", turn_id=f"{kind}-waiting")
            await waiting.settled()
            running = await kim.start(kind, "charge ship", turn_id=f"{kind}-running")
            while "ship" not in ran(folder, running.id):
                await asyncio.sleep(0.05)
            await kim.chat(running.chat_id).send("Next", turn_id=f"{kind}-queued", if_busy="queue")
            left[kind] = {"idle": idle.chat_id, "waiting": waiting.chat_id, "running": running.chat_id}
        await kim.list()
        print(json.dumps(left), flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(leave_chats(*sys.argv[1:]))
