"""A case sets the stage for one call, at so many times its usual size, and gives the call's arguments."""

import asyncio
import random
from typing import NamedTuple

from benchmarks.features import inputs
from turnkeep.core.limits import MIB

CHAT_TURNS, SEARCHED_CHATS = 50, 30


class Chat(NamedTuple):
    id: str
    texts: list[str]
    """What a page would hold of it."""


class Stage:
    def __init__(self, chats, kim, receiver):
        self.chats, self.kim, self._receiver = chats, kim, receiver
        self._long, self._searched, self._rated, self._webhooks = {}, [], 0, 0

    async def _chat(self, turns):
        messages = inputs.transcript(turns)
        chat = await self.kim.import_chat("bench", messages)
        return Chat(chat.id, [each["content"] for each in messages if each["role"] != "tool" and "content" in each])

    async def _warm_chat(self, turns):
        """Its workflow runs."""
        chat = await self._chat(turns)
        await (await self.kim.chat(chat.id).send(inputs.prose())).result()
        return chat

    async def _long_chat(self, times):
        if times not in self._long:
            self._long[times] = await self._warm_chat(CHAT_TURNS * times)
        return self._long[times]

    async def _turns(self, chat, count):
        return (await self.kim.chat(chat.id).read(limit=count)).turns

    async def turn(self, times):
        return await self._long_chat(times), inputs.prose()

    async def long_answer(self, times):
        return await self._warm_chat(1), f"long {500 * times}"

    async def page(self, times):
        return await self._chat(20 * times), 20 * times

    async def queue(self, times):
        return await self._warm_chat(1), [inputs.prose() for _ in range(5 * times)]

    async def upload(self, times):
        return [inputs.picture(times * MIB)]

    async def message_with_file(self, times):
        return await self._warm_chat(1), inputs.prose(), inputs.picture(times * MIB)

    async def download(self, times):
        chat, part = await self._chat(1), await self.kim.upload(inputs.picture(times * MIB))
        await (await self.kim.chat(chat.id).send(files=[part])).result()
        return chat, part

    async def transcript(self, times):
        return [inputs.transcript(100 * times)]

    async def latest_turn(self, times):
        chat = await self._long_chat(times)
        return chat, *await self._turns(chat, 1)

    async def edit(self, times):
        return *await self.latest_turn(times), inputs.prose()

    async def path_set_aside(self, times):
        """A version near the chat's start, with all that followed it."""
        chat = await self._chat(CHAT_TURNS * times)
        handle = self.kim.chat(chat.id)
        page = await handle.read(limit=200)
        while page.cursor:
            page = await handle.read(limit=200, cursor=page.cursor)
        await (await handle.regenerate(page.turns[1].id)).result()
        return chat, page.turns[1]

    async def rating(self, times):
        return *await self.latest_turn(1), inputs.prose(15 * times)

    async def ratings(self, times):
        while self._rated < 10 * times:
            chat = await self._chat(10)
            handle = self.kim.chat(chat.id)
            await asyncio.gather(*(handle.turn(turn.id).rate("up") for turn in await self._turns(chat, 10)))
            self._rated += 10
        return []

    async def search(self, times):
        """For two words of the oldest chat, so that it passes over all."""
        if len(self._searched) < SEARCHED_CHATS * times:
            while len(self._searched) < SEARCHED_CHATS * times:
                self._searched.append(await self._chat(5))
            await self.chats.sweep()
        return [" ".join(word for word in self._searched[0].texts[0].split() if word.isalpha())[:30]]

    async def turn_to_delete(self, times):
        chat = await self._long_chat(times)
        return chat, random.choice((await self._turns(chat, 40))[:20])

    async def chat_to_delete(self, times):
        return [await self._warm_chat(CHAT_TURNS * times)]

    async def webhooks(self, times):
        while self._webhooks < times:
            await self.chats.tenant("bench").add_webhook(self._receiver.url)
            self._webhooks += 1
        chat = await self._chat(1)
        await self.kim.chat(chat.id).rename("Warm")
        return chat, inputs.prose()


class Case(NamedTuple):
    title: str
    set_stage: object
    method: str
    """Its name in `ways.py`."""
    awaits_webhooks: bool = False


# Search comes before the other cases add chats, and webhooks last, since every later turn would call them.
CASES = (
    Case("search 30 chats", Stage.search, "search"),
    Case("send, after 50 turns", Stage.turn, "send"),
    Case("an answer of 500 pieces", Stage.long_answer, "send"),
    Case("queue 5 turns", Stage.queue, "queue"),
    Case("read 20 turns", Stage.page, "read"),
    Case("upload 1 MiB", Stage.upload, "upload"),
    Case("send 1 MiB", Stage.message_with_file, "send"),
    Case("download 1 MiB", Stage.download, "download"),
    Case("import 100 turns", Stage.transcript, "import_chat"),
    Case("regenerate, after 50 turns", Stage.latest_turn, "regenerate"),
    Case("edit, after 50 turns", Stage.edit, "edit"),
    Case("switch to 50 turns", Stage.path_set_aside, "switch"),
    Case("total 10 ratings", Stage.ratings, "totals"),
    Case("rate, with 15 words", Stage.rating, "rate"),
    Case("delete one of 50 turns", Stage.turn_to_delete, "delete_turn"),
    Case("delete a chat of 50 turns", Stage.chat_to_delete, "delete_chat"),
    Case("send, until 1 webhook has heard", Stage.webhooks, "send", awaits_webhooks=True),
)
