"""The upgrade check runs this under the old release, to leave chats in every state."""

import asyncio
import json
import sys

from tests.agents.shop import SDKS, ran, shop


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
