"""The shop's agent, and the worker that offers it to customers."""

import os

from pydantic_ai import Agent
from stand_in import stand_in_model

from turnkeep.worker import App

ORDERS = {42: {"item": "Blue teapot", "status": "shipped"}, 43: {"item": "Oak shelf", "status": "being packed"}}

shop = Agent(
    os.environ.get("SHOP_MODEL") or stand_in_model,
    name="shop",
    instructions="You help Acme's customers with their orders. Be brief.",
)


@shop.tool_plain
def find_order(number: int) -> dict[str, str] | str:
    """Look up an order."""
    # A real shop looks only among the orders of `current_turn().sender`.
    return ORDERS.get(number, "There is no such order.")


@shop.tool_plain(requires_approval=True)
def refund(number: int) -> str:
    """Refund an order in full."""
    return f"Order {number} is refunded." if number in ORDERS else "There is no such order."


app = App()
app.add(shop, allow=["guest"], show_tools=["find_order", "refund"], decided_by={"refund": "sender"})
