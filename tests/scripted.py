"""A fake model that does what the message says, and the agents that tests talk to.

`hold NAME` says "Thinking" and waits for `script.open(NAME)`; `hush NAME` waits without a word, and `blank NAME`
after two line ends; `fail TEXT` raises; `say TEXT` answers with the text; `tool` calls `lookup`; `refund` needs
approval; `ask` asks a question. Anything else is echoed.
"""

import asyncio
import json
from collections import defaultdict

from pydantic_ai import Agent, Tool
from pydantic_ai.messages import ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from turnkeep import ask
from turnkeep.core import prompts

SYSTEM_PROMPT = "You are the support desk."


def prompts_in(messages):
    return [part.content for message in messages for part in message.parts if isinstance(part, UserPromptPart)]


class Script:
    def __init__(self):
        self.requests = []
        """The messages of each request for an answer."""
        self.summary_requests, self.title_requests = [], []
        self.title, self.summary = "A model's title", "The story so far."
        """A reply, an exception to raise, or an async function that gives one. ConnectionError comes in mid-reply."""
        self._gates = defaultdict(asyncio.Event)

    def open(self, name):
        self._gates[name].set()

    async def reached(self, name):
        """Wait until a model request is held at this gate."""
        await self._gates[f"reached {name}"].wait()

    async def passed(self, name):
        await self._gates[name].wait()

    def requests_with(self, text):
        return [messages for messages in self.requests if str(prompts_in(messages)[-1]).endswith(text)]

    async def _side_reply(self, messages):
        """For a request for a title or a summary."""
        seen = repr(messages) if len(messages) == 1 else ""
        for instructions, requests, reply in (
            (prompts.TITLE_INSTRUCTIONS, self.title_requests, self.title),
            (prompts.SUMMARY_INSTRUCTIONS, self.summary_requests, self.summary),
        ):
            if instructions[:40] in seen:
                requests.append(prompts_in(messages)[-1])
                reply = await reply() if callable(reply) else reply
                if isinstance(reply, Exception) and not isinstance(reply, ConnectionError):
                    raise reply
                return reply
        return None

    async def _stream(self, messages, info):
        if (reply := await self._side_reply(messages)) is not None:
            yield "Half of a" if isinstance(reply, ConnectionError) else reply
            if isinstance(reply, ConnectionError):
                raise reply
            return
        self.requests.append(list(messages))
        if returned := [part for part in messages[-1].parts if isinstance(part, ToolReturnPart)]:
            yield f"Result: {returned[0].content}"
            return
        message = prompts_in(messages)[-1]
        message = message if isinstance(message, str) else message[0]  # files follow the text
        verb, _, rest = message.partition(" ")
        if verb in ("hold", "hush", "blank"):
            if verb != "hush":
                yield "Thinking" if verb == "hold" else "\n\n"
            self.open(f"reached {rest}")
            await self._gates[rest].wait()
            yield " and done"
        elif verb == "fail":
            raise ValueError(rest)
        elif verb == "say":
            yield rest
        elif verb in ("tool", "refund", "ask"):
            name = {"tool": "lookup", "refund": "refund", "ask": "choose"}[verb]
            yield {0: DeltaToolCall(name, json.dumps({"note": rest}))}
        else:
            yield "Echo: "
            yield message

    def agent(self, name):
        model = FunctionModel(stream_function=self._stream)
        tools = [lookup, choose, Tool(refund, requires_approval=True)]
        return Agent(model, name=name, system_prompt=SYSTEM_PROMPT, tools=tools)


async def lookup(note: str) -> str:
    """Look something up."""
    return f"found {note}"


async def refund(note: str) -> str:
    """Pay money back."""
    return f"refunded {note}"


async def choose(note: str) -> str:
    """Ask an operator."""
    return await ask(f"Which one? {note}", ["Red", "Blue"])
