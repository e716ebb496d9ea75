"""What finished tools changed in `deps` or `context` is there again after a wait or a crash."""

import asyncio
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

import agents
import pydantic_ai
import pytest
from pydantic import BaseModel

from tests.agents.turns import Turn
from tests.fake_provider import Reply
from turnkeep import ask


class Size(Enum):
    SMALL = "s"


class Item(BaseModel):
    price: Decimal
    size: Size = Size.SMALL
    at: datetime = datetime(2027, 1, 1, tzinfo=UTC)


class Basket:
    def __init__(self):
        self.notes = Counter()


@dataclass
class Shop:
    cart: list = field(default_factory=list)
    settings: dict = field(default_factory=lambda: {"currency": "EUR", "coupon": "X"})
    basket: Basket = field(default_factory=Basket)
    client: Any = field(default_factory=threading.Lock)
    token: int = 0
    anything: Any = None


@pytest.fixture
def shopping(sdk, provider):
    """Runs rounds of tools, which are given the shop, then a checkout that needs approval."""
    context_type = pydantic_ai.RunContext if sdk.kind == "pydantic_ai" else agents.RunContextWrapper

    def shop_in(context):
        return context.deps if sdk.kind == "pydantic_ai" else context.context

    def as_tool(change):
        def sync_tool(context):
            return change(shop_in(context)) or "ok"

        async def async_tool(context):
            return await change(shop_in(context)) or "ok"

        tool = async_tool if asyncio.iscoroutinefunction(change) else sync_tool
        tool.__name__, tool.__annotations__ = change.__name__, {"context": context_type, "return": str}
        return tool

    def make(*rounds, deps=lambda turn: Shop()):
        async def checkout(shop):
            turn.seen = shop

        tools = [as_tool(change) for change in dict.fromkeys(change for each in rounds for change in each)]
        asked = [Reply(calls=[(change.__name__, {}) for change in each]) for each in (*rounds, [checkout])]
        provider.replies = [*asked, "Done"]
        turn = Turn(sdk.agent(*tools, guarded=[as_tool(checkout)]), deps=deps)
        return turn

    return make


async def approved(turn):
    while waits := await turn.waits():
        for wait in waits:
            turn.reply(wait, text="" if wait.kind == "approval" else "yes")
    return turn.seen


def add_forty(shop):
    shop.cart.append(Item(price=40))


async def add_sixty(shop):
    await asyncio.sleep(0)
    shop.cart.append(Item(price=60))


async def test_changed_data_is_restored_and_the_rest_is_built_again(shopping):
    def rearrange(shop):
        del shop.settings["coupon"]
        shop.settings["locked_by"] = [shop.client]
        shop.basket.notes["gift"] += 1

    tokens = iter(range(100))
    turn = shopping([add_forty, add_sixty], [rearrange], deps=lambda turn: Shop(token=next(tokens)))
    shop = await approved(turn)
    assert sorted(shop.cart, key=lambda item: item.price) == [Item(price=40), Item(price=60)]
    assert (shop.settings, shop.basket.notes) == ({"currency": "EUR", "locked_by": [shop.client]}, {"gift": 1})
    assert shop.token > 0


async def test_a_tool_that_waits_makes_its_own_change_once_beside_one_that_finishes(shopping):
    async def wrap(shop):
        shop.token += 1
        await ask("Gift wrap?")

    shop = await approved(shopping([wrap, add_sixty]))
    assert (shop.token, shop.cart) == (1, [Item(price=60)])


async def test_an_object_that_all_turns_share_keeps_what_others_did_meanwhile(shopping):
    ledger = []
    turn = shopping([add_forty], deps=lambda turn: Shop(cart=ledger))
    turn.reply(*await turn.waits())
    ledger.append("another turn's")
    assert (await approved(turn)).cart == [Item(price=40), "another turn's"]


async def test_a_change_that_is_no_plain_data_fails_the_turn_only_if_it_must_be_restored(shopping):
    async def connect(shop):
        shop.anything = threading.Event()

    turn = shopping([connect])
    turn.reply(*await turn.waits())
    failure = await turn.failure()
    assert failure.code == "state_not_restored"
    assert "deps.anything" in failure.detail
    assert not hasattr(turn, "seen")


async def test_a_change_that_a_finished_tool_shares_with_one_that_waited_fails_the_turn(shopping):
    async def reserve(shop):
        shop.cart.append("reserved")
        await ask("Sure?")

    turn = shopping([reserve, add_sixty])
    turn.reply(*await turn.waits(), text="yes")
    assert (await turn.failure()).code == "state_not_restored"
