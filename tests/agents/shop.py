"""An app with agents of both SDKs, and its model's script. Run as a program, it is a worker for a test to kill."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from tests.agents.sdks import Sdk
from tests.fake_provider import Reply
from turnkeep import Budget, Remote, Settings, ask, current_turn, wait_for_event
from turnkeep.worker import App

SDKS = ("pydantic_ai", "openai_agents")
ARGUMENTS = {"ask": {"question": "Which?", "choices": ["red", "blue"]}, "stock": {"item": "pens"}}


def script(request):
    """A message names the tools to call, one a request. The answer is the start of each result."""
    wanted = request.said("user")[-1].splitlines()[-1].split()
    results = request.results
    if wanted == ["hang"]:
        return Reply("Hel", ending="hang")
    if wanted[0] == "call" and (left := wanted[1 + len(results) :]):
        return Reply(f"Now {left[0]}.", [(left[0], ARGUMENTS.get(left[0], {}))])
    return " | ".join(result[:60] for result in results) or "Hello"


def ran(folder, turn_id):
    """The tools that a turn has begun, in any process."""
    notes = Path(folder, turn_id)
    return notes.read_text().split() if notes.exists() else []


def shop(url, folder):
    def note(tool):
        with Path(folder, current_turn().turn_id).open("a") as notes:
            print(tool, file=notes)

    def charge() -> str:
        note("charge")
        return "charged"

    async def ship() -> str:
        """Never returns the first time."""
        note("ship")
        if ran(folder, current_turn().turn_id).count("ship") == 1:
            await asyncio.Future()
        return "shipped"

    async def refund() -> str:
        note("refund")
        return "refunded"

    async def payment() -> str:
        return await wait_for_event("paid")

    async def dump() -> str:
        note("dump")
        return "x" * 3_000_000

    app = App()
    for kind in SDKS:
        sdk = Sdk(kind, url)
        app.add(sdk.agent(charge, ship, payment, dump, ask, guarded=[refund], name=kind))
        app.add(sdk.agent(charge, name=f"{kind}-frugal"), budget=Budget(tokens=100))
        app.add(sdk.agent(guarded=[refund], mcp=Path(folder, f"{kind}-mcp"), name=f"{kind}-mcp"))
    sdk = Sdk("openai_agents", url)
    app.add(sdk.agent(name="triage", handoffs=[sdk.agent(guarded=[refund], name="billing")]))
    app.add(Remote(url, "gpt-4o", name="remote"))
    return app


async def serve(url, folder, *systems):
    async with AsyncExitStack() as stack:
        for settings in systems:
            await stack.enter_async_context(shop(url, folder).running(Settings(**json.loads(settings))))
        print("ready", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
