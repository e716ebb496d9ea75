"""What several of these tests need."""

import asyncio
import itertools

from tests.agents.parity.desk import PATIENCE_SECONDS
from tests.fake_provider import Reply

_tags = itertools.count()


def call(tool, text=(), **arguments):
    return Reply(text, [(tool, arguments)], tag=f"{next(_tags)}x")


def busy(status=429, retry_after=0):
    return Reply("Try later", status=status, headers={"retry-after": str(retry_after)})


async def events_of(turn):
    async with asyncio.timeout(PATIENCE_SECONDS):
        return [event async for event in turn.stream()]


async def first_event(turn, wanted):
    async with asyncio.timeout(PATIENCE_SECONDS):
        async for event in turn.stream():
            if event.type == wanted:
                return event
    raise AssertionError(f"The turn ended with no {wanted} event: {await turn.result()}")


async def crash_at_the_hanging_reply(desk, provider, agent, **options):
    await asyncio.wait_for(provider.hanging.wait(), PATIENCE_SECONDS)
    await desk.serve(agent, **options)


async def all_that_is_shown(session, turn, reason=None):
    """Everything that this reader can get of an ended turn, as one text."""
    chat = session.chat(turn.chat_id)
    own = chat.turn(turn.id, reason=reason)
    events = await events_of(own)
    shown = [
        events,
        "".join(event.text for event in events),
        await own.result(),
        await chat.read(reason=reason),
        await chat.log(reason=reason),
        await chat.export("markdown", reason=reason),
        await chat.export("json", reason=reason),
        await session.list(),
    ]
    return "\n".join(map(str, shown))
