"""An agent that streams with no durability at all, which is the limit."""

from contextlib import asynccontextmanager

from agents import Runner
from pydantic_ai import Agent

from benchmarks import work


def _pydantic_ai():
    agent, chats = Agent(work.model(), tools=[work.lookup]), {}

    async def send(chat, text):
        turns = chats.setdefault(chat, [])
        async with agent.run_stream(text, message_history=work.window(turns)) as result:
            async for piece in result.stream_text(delta=True, debounce_by=None):
                yield piece
        turns.append(result.new_messages())

    return send


def _openai_agents():
    agent, chats = work.openai_agent(), {}

    async def send(chat, text):
        turns, said = chats.setdefault(chat, []), {"role": "user", "content": text}
        result = Runner.run_streamed(agent, [*work.window(turns), said])
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta
        turns.append([said, *(item.to_input_item() for item in result.new_items)])

    return send


@asynccontextmanager
async def contestant(options):
    yield None, _pydantic_ai() if options.sdk == "pydantic_ai" else _openai_agents()
