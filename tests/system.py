"""A running turnkeep for tests: a worker, a client, and ways to look at what was really stored."""

import asyncio
import time
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from tests.scripted import Script
from turnkeep import Chats, Settings
from turnkeep.core import wire
from turnkeep.store.tables import metadata
from turnkeep.worker import App


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


async def eventually(check, seconds=30):
    """Poll an async function until it gives something true."""
    async with asyncio.timeout(seconds):
        while not (found := await check()):
            await asyncio.sleep(0.02)
    return found


class Clock:
    """Real time that a test can move on or freeze."""

    def __init__(self):
        self.ahead, self.frozen = 0.0, None

    def __call__(self):
        return (self.frozen or time.time()) + self.ahead

    def advance(self, period):
        self.ahead += period.total_seconds()


def environment(settings):
    """The variables that point another process at the same system."""
    return {
        "TURNKEEP_DATABASE_URL": settings.database_url,
        "TURNKEEP_ROOT_KEY": settings.root_key,
        "TURNKEEP_TASK_QUEUE": settings.task_queue,
        **settings.temporal,
    }


@dataclass
class System:
    settings: Settings
    chats: Chats
    script: Script

    @property
    def temporal(self):
        return self.chats.backend.temporal

    async def tenant(self, **settings):
        """A new tenant: kim and lee are members, olga an operator and ada an admin, all with the permission."""
        tenant = self.chats.tenant(unique("acme"))
        await tenant.configure(**settings)
        for name, role in {"kim": "member", "lee": "member", "olga": "operator", "ada": "admin"}.items():
            await tenant.put_person(name, role=role, content=True)
        return tenant

    def workflow(self, chat_id):
        return self.temporal.get_workflow_handle(wire.chat_workflow(chat_id))

    async def runs(self, workflow_id):
        """The raw history of each run back to the last start, oldest first."""
        histories, run_id = [], None
        while run_id != "":
            histories.append(await self.temporal.get_workflow_handle(workflow_id, run_id=run_id).fetch_history())
            run_id = histories[-1].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        return histories[::-1]

    async def raw_histories(self):
        """Every event of every run on this task queue, as the bytes that Temporal holds."""
        query = f"TaskQueue = '{self.settings.task_queue}'"
        ids = {run.id async for run in self.temporal.list_workflows(query)}
        return b"".join([e.SerializeToString() for each in ids for run in await self.runs(each) for e in run.events])

    async def raw_database(self):
        """Every value in every table and, on SQLite, the files themselves."""
        store = self.chats.backend.store
        rows = await store.read(lambda tx: [row for table in metadata.sorted_tables for row in tx.all(select(table))])
        values = [value if isinstance(value, bytes) else str(value).encode() for row in rows for value in row]
        if store.engine.dialect.name == "sqlite":
            # By another process: closing a SQLite file here would drop this process's locks on it.
            path = Path(store.engine.url.database)
            cat = await asyncio.create_subprocess_exec("cat", *path.parent.glob(path.name + "*"), stdout=-1)
            values.append((await cat.communicate())[0])
        return b"\n".join(values)


@asynccontextmanager
async def running(settings, app=None, script=None):
    """By default the agents are `support`, and `sales`, which may take over from it."""
    script = script or Script()
    if app is None:
        app = App([script.agent("support")])
        app.add(script.agent("sales"), continue_from=["support"])
    async with app.running(settings) as chats:
        yield System(settings, chats, script)


async def said(session, message="Hello", agent="support", **options):
    """Start a chat, wait for its first turn, and return the chat."""
    turn = await session.start(agent, message, **options)
    await turn.settled()
    return session.chat(turn.chat_id)


async def answer(sending):
    return (await (await sending).result()).answer
