"""A tenant, and a worker that a test can replace at any moment, as a crash or a deploy does."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial

from tests.system import eventually, unique
from turnkeep import Chats
from turnkeep.core import wire
from turnkeep.worker import App

PATIENCE_SECONDS = 40
# With no grace, a worker that stops gives up its turns at once.
_ABRUPT = {"graceful_shutdown_timeout": timedelta(0)}


class Desk:
    def __init__(self, settings, temporal, tenant):
        self._settings, self._temporal, self._worker = settings, temporal, AsyncExitStack()
        self.tenant, self.agent_name = tenant, unique("shop")
        self.kim, self.olga = tenant.as_person("kim"), tenant.as_person("olga")
        """A member and an operator, both with the content permission."""
        self.chats = []

    async def serve(self, agent, *, worker_options=None, **options):
        """Kill the worker, if there is one, and start another with this agent."""
        for chat in self.chats:
            await eventually(partial(self._is_at_rest, chat))
        await self._worker.aclose()
        app = App(worker_options=_ABRUPT | (worker_options or {}))
        app.add(agent, name=self.agent_name, **options)
        await self._worker.enter_async_context(app.running(self._settings))

    async def _is_at_rest(self, chat):
        """A workflow task that dies with its worker would cost the test Temporal's time-out of ten seconds."""
        is_running = (await chat.facts()).state == "running"
        found = (await self._temporal.get_workflow_handle(wire.chat_workflow(chat.id)).describe()).raw_description
        return not found.HasField("pending_workflow_task") and (is_running or not found.pending_activities)

    @property
    def chat(self):
        return self.chats[-1]

    async def start(self, message="Hello"):
        turn = await self.kim.start(self.agent_name, message)
        self.chats.append(self.kim.chat(turn.chat_id))
        return turn

    async def send(self, message="Hello"):
        return await (self.chat.send(message) if self.chats else self.start(message))

    async def fork(self, message):
        turn = await self.chat.fork(message)
        self.chats.append(self.kim.chat(turn.chat_id))
        return turn

    async def say(self, message="Hello"):
        """The result of the chat's next turn, which must not wait."""
        return await self.ended(await self.send(message))

    async def open_requests(self, turn):
        """Once the turn has ended or waits."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            while (await turn.settled()).state == "waiting":
                if requests := (await self.olga.requests(chat=turn.chat_id)).rows:
                    return requests
        return []

    async def request(self, turn):
        """The one request for which the turn waits."""
        requests = await self.open_requests(turn)
        assert len(requests) == 1, requests or await self.as_operator(turn).result()
        return requests[0]

    async def approve(self, turn):
        await self.olga.approve((await self.request(turn)).id)

    async def ended(self, turn):
        assert await self.open_requests(turn) == []
        return await turn.result()

    async def answer(self, turn):
        result = await self.ended(turn)
        assert result.state == "done", await self.as_operator(turn).result()
        return result.answer

    def as_operator(self, turn):
        return self.olga.chat(turn.chat_id).turn(turn.id, reason="Support")

    async def close(self):
        """A turn that is left running would go to the next test's worker."""
        try:
            for chat in self.chats:
                if (await chat.facts()).state == "running":
                    await chat.stop()
        finally:
            await self._worker.aclose()


@asynccontextmanager
async def desks(settings):
    """Gives `open_desk`. Desks share a database, and take turns on task queues, which Temporal is slow to make."""
    idle = []

    @asynccontextmanager
    async def open_desk():
        if idle:
            own, chats = idle.pop()
        else:
            own = replace(settings, task_queue=unique("queue"))
            chats = await clients.enter_async_context(Chats.connect(own))
        tenant = chats.tenant(unique("acme"))
        await tenant.configure()
        await tenant.put_person("kim", role="member", content=True)
        await tenant.put_person("olga", role="operator", content=True)
        desk = Desk(own, chats.backend.temporal, tenant)
        try:
            yield desk
        finally:
            await desk.close()
            idle.append((own, chats))

    async with AsyncExitStack() as clients:
        yield open_desk
