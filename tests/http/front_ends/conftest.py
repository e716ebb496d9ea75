"""A shop's own application, with turnkeep mounted at /chat and a sign-in that takes a header's word."""

import asyncio
import base64
import json
from collections import defaultdict
from dataclasses import dataclass

import agents
import httpx2
import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, RunContext, Tool
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

from tests.fake_provider import FakeProvider, Reply
from tests.scripted import refund
from tests.system import running
from turnkeep import Remote, ask, current_turn, hand_over
from turnkeep.http import create_app
from turnkeep.http.server import serving
from turnkeep.worker import App

PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
SOURCE = "https://example.com/returns"
PAGE_ORIGIN = "https://shop.example.test"

gates = defaultdict(asyncio.Event)


class Seen(BaseModel):
    seen: list[str] = []


async def find(ctx: RunContext[Seen], note: str) -> dict:
    ctx.deps.seen.append(note)
    return {"found": note}


@agents.function_tool(name_override="find")
async def other_find(note: str) -> str:
    return f'{{"found":"{note}"}}'


async def discount(note: str) -> str:
    return "staff rate"


async def choose(note: str) -> str:
    return await ask("Which size?", ["S", "M"], to="sender")


async def slow(note: str) -> str:
    await gates[note].wait()
    return "at last"


async def draw(note: str) -> BinaryContent:
    return BinaryContent(base64.b64decode(PICTURE), media_type="image/png")


async def plain(message):
    return f"{message} in {current_turn().context['locale']}"


async def router(message):
    await hand_over("shop")
    return "One moment."


async def reply(request):
    """The first word of the message says what to do."""
    if request.model == "citing":
        cited = {"choices": [{"delta": {"content": "30 days."}, "finish_reason": "stop"}], "citations": [SOURCE]}
        return Reply(
            body=f"data: {json.dumps(cited)}\n\ndata: [DONE]\n\n", headers={"content-type": "text/event-stream"}
        )
    if "tool" in [role for role, _ in request.messages[-3:]] and request.messages[-2][0] != "assistant":
        return "All done."
    verb, _, rest = (message := request.said("user")[-1]).partition(" ")
    if verb in ("find", "refund", "discount", "choose", "slow", "draw"):
        return Reply("Let me look.", [(verb, {"note": rest})], "Hm." if verb == "find" else "")
    if verb == "drop" and gates[f"dropped {rest}"].is_set():
        return "The real answer"
    if verb == "drop":
        gates[f"dropped {rest}"].set()
        return Reply("A false start", ending="drop", before_ending=gates[rest].wait)
    return {"hang": Reply("Half", ending="hang"), "fail": Reply("secret", status=400)}.get(verb, f"Echo: {message}")


def shop_app(provider):
    approved = [Tool(each, requires_approval=True) for each in (refund, discount)]
    shop = Agent(provider.pydantic_model(), deps_type=Seen, tools=[find, choose, slow, draw, *approved])
    tools = [other_find, agents.function_tool(refund, needs_approval=True)]
    for_guests = {
        "allow": ["guest", "member"],
        "show_tools": ["find", "refund", "draw"],
        "decided_by": {"refund": "sender"},
    }
    app = App()
    app.add(shop, name="shop", state=Seen, show_state=True, **for_guests)
    app.add(shop, name="discreet", state=Seen, **for_guests)
    app.add(agents.Agent("other-sdk", model=provider.agents_model(), tools=tools), **for_guests)
    app.add(plain, allow=["guest"])
    app.add(router, router=True, allow=["guest"])
    app.add(Remote(provider.url, "citing", name="citing"), allow=["guest"])
    return app


@dataclass
class Shop:
    url: str
    tenant: object
    provider: FakeProvider
    http: httpx2.AsyncClient

    def asked(self, word):
        return [each.messages for each in self.provider.requests if any(word in text for text in each.said("user"))]


@pytest.fixture(scope="package")
async def shop(settings_on):
    async def authenticate(request):
        return tenant.as_person(request.headers["x-person"]) if "x-person" in request.headers else None

    async def open_gate(request):
        gates[request.path_params["gate"]].set()
        return JSONResponse(None)

    async def asked(request):
        return JSONResponse(shop.asked(request.path_params["word"]))

    async with FakeProvider(reply) as provider, running(settings_on("sqlite"), shop_app(provider)) as system:
        tenant = await system.tenant(guest_turns_per_minute=None)
        for name in ("gus", "gia"):
            await tenant.put_person(name, role="guest", content=True)
        mounted = create_app(system.chats, authenticate=authenticate, cors_origins=[PAGE_ORIGIN + "/"])
        host = Starlette(
            routes=[Route("/open/{gate}", open_gate), Route("/asked/{word}", asked), Mount("/chat", mounted)]
        )
        async with (
            serving(host) as url,
            httpx2.AsyncClient(
                base_url=f"{url}/chat/v1", timeout=60, trust_env=False, limits=httpx2.Limits(keepalive_expiry=2)
            ) as http,
        ):
            yield (shop := Shop(url, tenant, provider, http))
