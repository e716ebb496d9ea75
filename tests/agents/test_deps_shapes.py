"""Dependencies of awkward shapes end the same, whether their tools ran or were replayed."""

import asyncio
import logging
import threading
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from turnkeep.agents.deps.tracker import DepsTracker


class Line:
    def __init__(self, quantity=0):
        self.quantity = quantity


class Cart:
    def __init__(self):
        self.items, self.lock, self.log = [], asyncio.Lock(), logging.getLogger("cart")


class Client:
    def __init__(self):
        self.lock, self.connection, self.is_open = threading.Lock(), None, False

    def connect(self):
        self.connection, self.is_open = threading.Event(), True


@dataclass(frozen=True)
class Address:
    city: str = "Oslo"


@dataclass
class Shop:
    lines: list = field(default_factory=lambda: [Line(1), Line(2)])
    stock: dict = field(default_factory=lambda: {"a": 1, "b": 2})
    cart: Cart = field(default_factory=Cart)
    client: Client = field(default_factory=Client)
    address: Address = Address()
    current: Any = None


async def after(tools, *, replayed, build=Shop, build_for_replay=None):
    async def start(build):
        async def build_again():
            return build()

        tracker, deps = DepsTracker(0), build()
        tracker.watch("agent", deps, build_again)
        return tracker, deps

    async def call(tool):
        tool(deps)

    (tracker, deps), journal = await start(build), {}
    for number, tool in enumerate(tools):
        await tracker.run(f"call-{number}", call(tool))
        journal[f"call-{number}"], _ = tracker.finish(f"call-{number}")
    if replayed:
        tracker, deps = await start(build_for_replay or build)
        for key, changes in journal.items():
            if changes:
                await tracker.restore(key, changes, lambda key: True)
    return deps


def select(choose):
    return lambda shop: setattr(shop, "current", choose(shop))


def add_five(shop):
    shop.current.quantity += 5


def add_line(shop):
    shop.current = Line()
    shop.lines.append(shop.current)


def quantities_after_adding_five(shop):
    add_five(shop)
    return [line.quantity for line in shop.lines]


def lengths_after_appending(shop):
    shop.current.append(Line())
    return len(shop.current), len(shop.lines)


def point_back(shop):
    shop.lines[0].shop = shop


def move(shop):
    shop.address = replace(shop.address, city="Bergen")


first, second = select(lambda shop: shop.lines[0]), select(lambda shop: shop.lines[1])
all_lines = select(lambda shop: shop.lines)
SHAPES = {
    "new keys": ([lambda shop: shop.stock.update(zebra=1, apple=2)], lambda shop: list(shop.stock)),
    "a moved key": ([lambda shop: shop.stock.update(a=shop.stock.pop("a"))], lambda shop: list(shop.stock)),
    "a lock and a logger": ([lambda shop: shop.cart.items.append(40)], lambda shop: shop.cart.items),
    "a frozen record": ([move], lambda shop: shop.address),
    "an item of a list": ([first], quantities_after_adding_five),
    "a new item": ([add_line, add_five], quantities_after_adding_five),
    "another item": ([first, add_five, second], quantities_after_adding_five),
    "a list with two names": ([all_lines, lambda shop: shop.current.pop()], lengths_after_appending),
    "a name given to another list": ([all_lines, select(lambda shop: [])], lengths_after_appending),
    "a way back": ([point_back], lambda shop: shop.lines[0].shop is shop),
}


@pytest.mark.parametrize(("tools", "look"), SHAPES.values(), ids=SHAPES)
async def test_a_replay_leaves_what_the_tools_left(tools, look):
    assert look(await after(tools, replayed=True)) == look(await after(tools, replayed=False))


async def test_a_class_from_another_module_of_the_app_is_restored():
    deps = await after([lambda deps: deps["cart"].items.append(40)], replayed=True, build=lambda: {"cart": Cart()})
    assert deps["cart"].items == [40]


async def test_a_client_that_a_tool_connected_is_built_again():
    shop = await after([lambda shop: shop.client.connect()], replayed=True)
    assert (shop.client.connection, shop.client.is_open) == (None, False)


async def test_a_chosen_item_is_not_swapped_for_what_is_now_built_in_its_place():
    shop = await after([first], replayed=True, build_for_replay=lambda: Shop(lines=[Line(9000)]))
    assert (shop.current.quantity, shop.lines[0].quantity) == (1, 9000)
