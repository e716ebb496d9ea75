"""Inputs that are drawn afresh for each call: text of uneven length in several scripts, and chats with tool calls."""

import json
import os
import random
import uuid

from turnkeep import File

_SCRIPTS = (
    "etaoinshrdlucm",
    "etaoinshrdlucm",
    "äöüßéèñçaeinrst",
    "оеаинтсрвлкмдп",
    "的一是不了人我在有他这中",
    "اليمونرتب",
)
_WORDS = ["".join(random.choices(random.choice(_SCRIPTS), k=random.randint(2, 9))) for _ in range(5000)]
_MARKS = "**Note:**", "`code`", "\n\n", "\n- ", '"so"', "👩‍👩‍👧", "https://example.com/a?b=1", "<b>", "\\"


def prose(words=None):
    count = words or min(1000, 3 + int(random.lognormvariate(3.7, 1)))
    return " ".join(random.choice(_MARKS if random.random() < 0.05 else _WORDS) for _ in range(count)) + " end "


def transcript(turns):
    """As OpenAI's messages. Every fourth turn calls a tool."""
    messages = []
    for number in range(turns):
        messages.append({"role": "user", "content": prose()})
        if number % 4 == 1:
            call = {"id": uuid.uuid4().hex, "function": {"name": "lookup", "arguments": f'{{"order": {number}}}'}}
            result = json.dumps([{"item": prose(4), "count": count} for count in range(10)])
            messages.append({"role": "assistant", "tool_calls": [call | {"type": "function"}]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        messages.append({"role": "assistant", "content": prose()})
    return messages


def picture(size):
    return File(b"\x89PNG\r\n\x1a\n" + os.urandom(size - 8), "image/png", "Größe 图.png")
