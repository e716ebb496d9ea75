"""A pytest fixture for testing your own agents on a real, local Temporal server and SQLite.

Put `pytest_plugins = ["turnkeep.testing"]` in your conftest.py. It works with any plugin for async tests.
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import pytest

from turnkeep.client.chat import Chat
from turnkeep.client.chats import Chats
from turnkeep.codecs.root import generate_root_key
from turnkeep.core.views import TurnResult
from turnkeep.local.temporal import temporal_server
from turnkeep.settings import Settings
from turnkeep.store.schema import migrate
from turnkeep.worker import App


class Desk:
    """A running worker, and a tenant with one member and one operator, who both hold the content permission."""

    def __init__(self, chats: Chats) -> None:
        self.chats, self.tenant = chats, chats.tenant("test")
        self.person, self.operator = self.tenant.as_person("person"), self.tenant.as_person("operator")
        self.chat: Chat | None = None
        """The chat that `say` continues. Set it to None to start another."""

    async def say(self, message: str, *, agent: str | None = None) -> TurnResult:
        """Send the person's next message, by default to the first agent, and return the turn once it ends or waits.

        A failed turn is returned as the operator reads it, with the exception's text in `error_detail`.
        """
        if self.chat:
            turn = await self.chat.send(message, agent=agent)
        else:
            turn = await self.person.start(agent or (await self.person.agents())[0].name, message)
            self.chat = self.person.chat(turn.chat_id)
        if (await turn.settled()).state == "failed":
            return await self.operator.chat(turn.chat_id).turn(turn.id, reason="The turn failed in a test.").result()
        return next(each for each in (await self.chat.read()).turns if each.id == turn.id)


@pytest.fixture(scope="session")
def turnkeep_temporal() -> Iterator[str]:
    """The address of a Temporal server for this test session. Override it to use one of your own."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    try:
        yield loop.run_until_complete(stack.enter_async_context(temporal_server())).address
    finally:
        loop.run_until_complete(stack.aclose())
        loop.close()


@pytest.fixture
def turnkeep(turnkeep_temporal: str, tmp_path: Path) -> Callable[..., AbstractAsyncContextManager[Desk]]:
    """`async with turnkeep(app) as desk`, or with agents in place of an app. Each use has a new database."""

    @asynccontextmanager
    async def running(*app_or_agents: Any) -> AsyncIterator[Desk]:
        app = next((each for each in app_or_agents if isinstance(each, App)), None) or App(app_or_agents)
        name = f"test-{uuid.uuid4().hex}"
        settings = Settings(
            database_url=f"sqlite:///{tmp_path / name}.db",
            root_key=generate_root_key(),
            task_queue=name,
            temporal={"TEMPORAL_ADDRESS": turnkeep_temporal},
        )
        migrate(settings.database_url)
        async with app.running(settings) as chats:
            desk = Desk(chats)
            await desk.tenant.configure()
            await desk.tenant.put_person("person", content=True)
            await desk.tenant.put_person("operator", role="operator", content=True)
            yield desk

    return running
