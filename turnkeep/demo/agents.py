"""The demo's agents, one of each SDK. Nothing in them knows of turnkeep."""

import agents
import pydantic_ai
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from turnkeep.demo.model import demo_model

ORDERS = {42: "left the warehouse today and arrives on Friday", 43: "is being packed"}

model = demo_model()

support = pydantic_ai.Agent(
    OpenAIChatModel(model.name, provider=OpenAIProvider(openai_client=model.client)),
    name="support",
    instructions="You answer questions about Acme's orders. Be brief.",
)


@support.tool_plain
def look_up_order(number: int) -> str:
    """Say where an order is."""
    if number not in ORDERS:
        return f"Order {number} is not in our records."
    return f"Order {number} {ORDERS[number]}. Tracking code: AC-{number * 1733}."


@support.tool_plain(requires_approval=True)
def refund_order(number: int) -> str:
    """Refund an order in full."""
    return f"Order {number} is refunded."


@agents.function_tool(needs_approval=True)
def give_discount(percent: int) -> str:
    """Give the customer a discount on their next order."""
    return f"Your next order is {percent}% off."


sales = agents.Agent(
    name="sales",
    instructions="You help people choose among Acme's products. Be brief.",
    model=agents.OpenAIChatCompletionsModel(model.name, model.client),
    tools=[give_discount],
)
