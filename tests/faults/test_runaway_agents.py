"""An agent that never ends fails its own turn, and harms neither its chat nor its worker."""

import asyncio
import time
from datetime import timedelta
from types import SimpleNamespace

import agents
import pydantic_ai
import pytest
from openai.types.responses import Response
from pydantic_ai.models.function import FunctionModel

from tests.system import running
from turnkeep.activities import turn
from turnkeep.services.turns import attempts
from turnkeep.worker import App

GIVE_UP_SECONDS = 20
"""So that a worker which is held by its agent fails the test, and does not hang it."""
ran_to_the_end = []


async def harness(request):
    verb, until = request.split()[-1], time.monotonic() + GIVE_UP_SECONDS
    if "hang" in verb:
        await asyncio.sleep(GIVE_UP_SECONDS)
    while "talk" in verb and time.monotonic() < until:
        await asyncio.sleep(0.01)
        yield "on and "
    while "spin" in verb and time.monotonic() < until:
        yield ""
    while "flood" in verb:
        yield "x" * 1_000_000
    ran_to_the_end.append(verb)
    yield "Fine"


class Model(agents.Model):
    async def get_response(self, *args, **request):
        raise AssertionError("An answer was asked for without streaming")

    async def stream_response(self, **request):
        async for piece in harness(request["input"][-1]["content"]):
            yield SimpleNamespace(type="response.output_text.delta", delta=piece)
        content = [{"type": "output_text", "text": "Fine", "annotations": []}]
        item = {"type": "message", "id": "reply", "role": "assistant", "status": "completed", "content": content}
        yield SimpleNamespace(type="response.completed", response=Response.construct(output=[item]))


@pytest.fixture(scope="module")
async def system(settings_on):
    model = FunctionModel(stream_function=lambda messages, _: harness(messages[-1].parts[-1].content))
    kinds = {"harness": harness, "pydantic": pydantic_ai.Agent(model), "openai": agents.Agent("openai", model=Model())}
    app = App()
    for name, agent in kinds.items():
        app.add(agent, name=f"hurried {name}", time_limit=timedelta(seconds=0.2))
        app.add(agent, name=name, continue_from=[f"hurried {name}"])
    async with running(settings_on("sqlite"), app) as system:
        yield system


@pytest.mark.parametrize("kind", ["harness", "pydantic", "openai"])
@pytest.mark.parametrize("verb", ["hang", "talk", "spin", "flood"])
async def test_the_turn_fails_at_a_limit_and_the_chat_goes_on(kim, kind, verb):
    agent, limit = (kind, "more than 16 MiB") if verb == "flood" else (f"hurried {kind}", "time limit of 0.2 seconds")
    failed = await (await kim.start(agent, verb)).result()
    assert failed.state == "failed"
    assert limit in failed.error
    assert verb not in ran_to_the_end
    following = await kim.chat(failed.chat_id).send("Hello", agent=kind)
    assert (await following.result()).answer == "Fine"


async def test_a_turn_that_keeps_dying_pauses_at_random_and_then_fails(kim, monkeypatch):
    def crash(*_):
        raise RuntimeError("As if the worker had died")

    def note_pause(*bounds):
        pauses.append(bounds)
        return 0

    pauses = []
    with monkeypatch.context() as patched:
        patched.setattr(attempts, "MAX_ATTEMPTS", 3)
        patched.setattr(attempts, "finish", crash)
        patched.setattr(turn, "_PROMPT_ATTEMPTS", 2)
        patched.setattr(turn, "random", SimpleNamespace(uniform=note_pause))
        failed = await (await kim.start("harness", "Hello")).result()
    assert (failed.state, pauses) == ("failed", [(0, 4)])
    assert "started 3 times" in failed.error
    assert (await (await kim.chat(failed.chat_id).send("Hello")).result()).answer == "Fine"
