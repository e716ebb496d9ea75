"""turnkeep as shipped: sealing, access checks, audit, journal, list and one stream reader, on default settings."""

from contextlib import asynccontextmanager

from benchmarks import work
from benchmarks.rig import publish_lists
from benchmarks.worker import bench_app
from turnkeep import Chats, Settings
from turnkeep.worker import App


@asynccontextmanager
async def contestant(options):
    temporal = {"TEMPORAL_ADDRESS": options.address}
    settings = Settings.from_env(database_url=options.database, task_queue=options.queue, temporal=temporal)
    app = bench_app() if options.sdk == "pydantic_ai" else App([work.openai_agent()])
    async with Chats.connect(settings) if options.role == "sender" else app.running(settings) as chats:
        tenant = chats.tenant(options.queue)
        await tenant.configure()
        people = 1 if options.work == "real" else options.chats + 1
        for number in range(people):
            await tenant.put_person(f"person-{number}", content=True)
        started = {}

        async def send(chat, text):
            if chat in started:
                turn = await started[chat].send(text)
            else:
                person = tenant.as_person(f"person-{chat % people}")
                turn = await person.start("bench", text)
                started[chat] = person.chat(turn.chat_id)
            async for event in turn.stream():
                if event.type == "text":
                    yield event.text

        yield chats.backend.temporal, send, lambda: publish_lists(chats)
