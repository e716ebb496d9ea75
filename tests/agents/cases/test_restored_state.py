"""What finished tools changed in `deps` or `context` is there after a wait, a crash or a retry."""

import asyncio
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum

import pydantic
import pytest

from tests.agents.cases.helpers import call, crash_at_the_hanging_reply
from tests.agents.parity.fixtures import kinds
from tests.agents.parity.kinds import BOTH_SDKS
from tests.fake_provider import Reply
from turnkeep import ask

pytestmark = kinds(*BOTH_SDKS)


@dataclass
class Cart:
    prices: list = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class FrozenCart:
    prices: list = field(default_factory=list)


class CartModel(pydantic.BaseModel):
    prices: list[int] = []


class PlainCart:
    def __init__(self):
        self.prices = []


@dataclass
class Shop:
    lock: object = field(default_factory=threading.Lock)
    cart: CartModel = field(default_factory=CartModel)
    extra: object = None


class Size(Enum):
    LARGE = "L"


def shop_agent(kind, charges, prices_in=lambda state: state.prices, *, approval=True):
    async def add(state, price: int) -> str:
        prices_in(state).append(price)
        return "added"

    async def checkout(state) -> str:
        charges.append(sum(prices_in(state)))
        return "charged"

    return kind.agent(add, checkout, approval={checkout: approval})


async def after_a_wait(kind, desk, make_state, change, *, waits=True):
    """Has one tool change the state. Returns the turn's result, and the state that a later tool was given."""
    given = []

    async def first(state) -> str:
        change(state)
        return "changed"

    async def second(state) -> str:
        given.append(state)
        return "seen"

    kind.provider.replies = [call("first"), call("second"), "Done."]
    await desk.serve(kind.agent(first, second, approval={second: waits}), deps=lambda turn: make_state())
    turn = await desk.start()
    for request in await desk.open_requests(turn):
        await desk.olga.approve(request.id)
    return await desk.ended(turn), given[0] if given else None


@pytest.mark.parametrize(
    ("make_state", "prices_in"),
    [
        pytest.param(Cart, lambda state: state.prices, id="dataclass"),
        pytest.param(FrozenCart, lambda state: state.prices, id="frozen dataclass"),
        pytest.param(CartModel, lambda state: state.prices, id="model"),
        pytest.param(dict, lambda state: state.setdefault("prices", []), id="dict"),
        pytest.param(list, lambda state: state, id="list"),
        pytest.param(Shop, lambda state: state.cart.prices, id="beside a lock"),
    ],
)
async def test_a_cart_survives_an_approval(kind, desk, make_state, prices_in):
    charges = []
    kind.provider.replies = [call("add", price=40), call("add", price=60), call("checkout"), "Paid."]
    await desk.serve(shop_agent(kind, charges, prices_in), deps=lambda turn: make_state())
    turn = await desk.start()
    await desk.approve(turn)

    assert await desk.answer(turn) == "Paid."
    assert charges == [100]


async def test_a_cart_that_was_filled_side_by_side_survives_a_crash_and_a_retry(kind, desk):
    charges, provider, options = [], kind.provider, {"deps": lambda turn: Cart()}
    agent = shop_agent(kind, charges, approval=False)
    both = Reply(calls=[("add", {"price": 40}), ("add", {"price": 60})])
    provider.replies = [both, Reply(ending="hang"), call("add", price=5), Reply(status=402), call("checkout"), "Paid."]
    await desk.serve(agent, **options)
    turn = await desk.start()
    await crash_at_the_hanging_reply(desk, provider, agent, **options)
    assert (await desk.ended(turn)).state == "failed"

    assert await desk.answer(await desk.chat.retry()) == "Paid."
    assert charges == [105]


async def test_a_cart_that_outlives_the_turn_is_not_filled_twice(kind, desk):
    charges, cart = [], Cart()
    kind.provider.replies = [call("add", price=40), call("add", price=60), call("checkout"), "Paid."]
    await desk.serve(shop_agent(kind, charges), deps=lambda turn: cart)
    turn = await desk.start()
    await desk.approve(turn)

    await desk.answer(turn)
    assert charges == [100]


async def test_values_come_back_with_their_types(kind, desk):
    def values():
        return {
            "price": Decimal("1.10"),
            "day": date(2027, 3, 1),
            "tags": {"a", "b"},
            "point": (1, 2),
            "bytes": b"\xff",
            "size": Size.LARGE,
            "by number": {7: "seven"},
            "counts": Counter(pens=2),
            "carts": [Cart([1]), CartModel(prices=[2])],
        }

    def change(state):
        del state["coupon"]
        state.update(values())

    _, state = await after_a_wait(kind, desk, lambda: {"coupon": "FREE"}, change)

    assert state == values()
    assert {name: type(value) for name, value in state.items()} == {k: type(v) for k, v in values().items()}


async def test_what_no_tool_changed_is_built_again(kind, desk):
    built = []

    def make_state():
        built.append({"token": f"token-{len(built)}", "lock": threading.Lock(), "prices": []})
        return built[-1].copy()

    _, state = await after_a_wait(kind, desk, make_state, lambda state: state["prices"].append(40))

    assert state in [{"token": later["token"], "lock": later["lock"], "prices": [40]} for later in built[1:]]


@pytest.mark.parametrize("make_value", [lambda: lambda: 1, threading.Lock], ids=["function", "lock"])
async def test_a_change_that_cannot_be_restored_fails_the_turn_and_is_named(kind, desk, make_value):
    result, state = await after_a_wait(kind, desk, Shop, lambda shop: setattr(shop, "extra", make_value()))

    assert (result.state, result.error_code, state) == ("failed", "state_not_restored", None)
    told = await desk.as_operator(result).result()
    assert "extra" in f"{told.error} {told.error_detail}"


async def test_such_a_change_is_harmless_in_a_turn_that_is_never_interrupted(kind, desk):
    result, state = await after_a_wait(kind, desk, Shop, lambda shop: setattr(shop, "extra", lambda: 1), waits=False)

    assert (result.state, state.extra()) == ("done", 1)


async def test_an_object_of_a_plain_class_is_never_given_back_wrong(kind, desk):
    result, state = await after_a_wait(kind, desk, PlainCart, lambda cart: cart.prices.append(40))

    assert (result.error_code, state and state.prices) in [(None, [40]), ("state_not_restored", None)]


@pytest.mark.parametrize("beside_another", [False, True], ids=["alone", "beside a tool that finishes"])
async def test_a_change_by_a_tool_that_then_waits_is_not_made_twice(kind, desk, beside_another):
    charges, reserved = [], asyncio.Event()

    async def reserve(state) -> str:
        state.prices.append(40)
        reserved.set()
        return await ask("Keep it?")

    async def add(state) -> str:
        await reserved.wait()
        state.prices.append(60)
        return "added"

    async def checkout(state) -> str:
        charges.append(sum(state.prices))
        return "charged"

    filling = [Reply(calls=[("reserve", {}), ("add", {})])] if beside_another else [call("reserve"), call("add")]
    kind.provider.replies = [*filling, call("checkout"), "Paid."]
    await desk.serve(kind.agent(reserve, add, checkout), deps=lambda turn: Cart())
    turn = await desk.start()
    for request in await desk.open_requests(turn):
        await desk.olga.answer(request.id, "yes")

    outcome = (await desk.ended(turn)).error_code, charges
    assert outcome == (None, [100]) or (beside_another and outcome == ("state_not_restored", []))
