"""What is really stored, whatever a read would show."""

import pytest
from sqlalchemy import select
from temporalio.service import RPCError

from turnkeep import NotFound
from turnkeep.store import tables

HOLDING_CONTENT = ("turns", "chunks", "journal", "requests", "pins", "summaries", "log", "commands", "shares")


async def rows(system, table, **where):
    query = select(getattr(tables, table)).filter_by(**where)
    return await system.chats.backend.store.read(lambda tx: tx.all(query))


async def stored(system, chat_id):
    """Which kinds of thing the database holds of a chat."""
    [chat] = await rows(system, "chats", id=chat_id)
    [key] = await rows(system, "keys", id=chat_id)
    found = {table: await rows(system, table, chat_id=chat_id) for table in HOLDING_CONTENT}
    found |= {"title": chat.title, "preview": chat.preview, "subject": chat.subject, "key": key.wrapped}
    found["payloads"] = await rows(system, "payloads", key_id=chat_id)
    return {kind for kind, there in found.items() if there}


async def status(system, workflow_id):
    try:
        return (await system.temporal.get_workflow_handle(workflow_id).describe()).status.name
    except RPCError:
        return None


async def not_found(*attempts):
    for attempt in attempts:
        with pytest.raises(NotFound):
            await attempt


async def messages(chat):
    return [turn.message for turn in (await chat.read()).turns]


async def summarized(session, word, **options):
    """A chat with a pin, a tool call and a summary, all of which hold the word."""
    turn = await session.start("brief", f"pin: {word} likes tea", **options)
    await turn.result()
    chat = session.chat(turn.chat_id)
    for message in (f"tool {word} " + "x" * 450, "say " + "y" * 100, "say so"):
        await (await chat.send(message)).result()
    return chat


def last_request(system):
    return repr(system.script.requests[-1])
