"""A few rules in place of a model, so that the example needs no API key."""

import asyncio
import json
import re

from pydantic_ai.messages import ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel


async def reply(messages, info):
    newest = messages[-1].parts[-1]
    if isinstance(newest, ToolReturnPart):
        text = "That is what I found." if newest.tool_name == "find_order" else "Is there anything else?"
    elif not isinstance(newest.content, str):
        text = "Thank you for the picture. Set SHOP_MODEL to a real model, and I can look at it."
    elif order := re.search(r"\d{1,9}", newest.content):
        tool = "refund" if "refund" in newest.content.lower() else "find_order"
        yield {0: DeltaToolCall(tool, json.dumps({"number": int(order[0])}))}
        return
    else:
        text = "I stand in for a model. I write slowly, so try reloading this page while I do. Ask me about order 42."
    for word in re.findall(r"\S+\s*", text):
        yield word
        await asyncio.sleep(0.15)


stand_in_model = FunctionModel(stream_function=reply)
