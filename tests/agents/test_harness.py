import asyncio
import json
import os
import subprocess
import sys

import pytest

from tests.agents.turns import Turn
from turnkeep.agents.adapt import adapt
from turnkeep.agents.context import ask
from turnkeep.agents.failures import TurnFailed
from turnkeep.agents.harness import Command
from turnkeep.core.carrying import Pair
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.window import Window


def shell(script, **options):
    return Command(["sh", "-c", script], **options)


async def echo(given):
    return given


async def test_a_function_returns_its_answer_at_an_unknown_cost():
    run = await Turn(echo, "Hi").attempt()
    assert (run.answer.text, run.usage.cost) == ("Hi", None)


async def test_an_object_stays_an_object_and_its_message_carries_the_earlier_turns():
    turn = Turn(echo, "Two", input={"message": "Two"}, window=Window([Pair(1, 0, "One", "1")]))
    assert "<user>\nOne\n</user>" in json.loads(await turn.answer())["message"]


async def test_a_generator_streams_and_can_wait():
    async def shop(text):
        yield "You chose "
        yield await ask("Which?")

    turn = Turn(shop)
    turn.reply(*await turn.waits(), text="blue")
    assert await turn.answer() == "You chose blue"


async def test_a_command_reads_the_message_whole():
    message = "é😀\x00$(id)\n" * 80_000
    assert await Turn(Command(["cat"]), message).answer() == message


async def test_a_command_need_not_read_its_input_or_write_valid_text():
    assert await Turn(shell(r"printf 'a\377'"), "x" * 1_000_000).answer() == "a\ufffd"


async def test_a_command_is_not_given_the_workers_secrets(monkeypatch):
    for name in ("TURNKEEP_ROOT_KEY", "TURNKEEP_DATABASE_URL", "TEMPORAL_API_KEY"):
        monkeypatch.setenv(name, "SECRET")
    environment = await Turn(Command(["env"], env={"MODE": "test"})).answer()
    assert "SECRET" not in environment
    assert "MODE=test" in environment


async def test_a_failing_command_says_why_in_the_turn_alone(capfd):
    with pytest.raises(TurnFailed, match=r"status 3\. SECRET"):
        await Turn(shell("echo SECRET >&2; exit 3")).attempt()
    assert "SECRET" not in "".join(capfd.readouterr())
    with pytest.raises(TurnFailed, match="could not start"):
        await Turn(Command(["./no-such-program"])).attempt()


@pytest.mark.parametrize("stopped", [True, False])
async def test_a_commands_children_end_with_it(tmp_path, stopped):
    # The reader of a FIFO meets its end once no process holds it open.
    fifo = tmp_path / "alive"
    os.mkfifo(fifo)
    reading = asyncio.create_task(asyncio.to_thread(fifo.read_text))
    turn, spoke = (
        Turn(shell(f"exec 3>alive; sleep 20 && echo lived >&3 & echo up; {'wait' * stopped}", cwd=tmp_path)),
        asyncio.Event(),
    )
    turn.emit = lambda event: (turn.events.append(event), spoke.set())
    assert (await turn.attempt(until=spoke if stopped else None)).answer.text == "up\n"
    assert await reading == ""


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: adapt("gpt-4o"), "type str"),
        (lambda: adapt(lambda text: text), "not async"),
        (lambda: adapt(asyncio.Event().wait), "one argument"),
        (lambda: adapt(echo, deps=str), "deps= is for"),
        (lambda: adapt(echo, deps="database"), "takes a function"),
        (lambda: Command("python agent.py"), "list of arguments"),
    ],
)
def test_what_is_no_agent_is_refused_with_the_reason(make, why):
    with pytest.raises(Misconfigured, match=why):
        make()


def test_a_harness_loads_no_sdk():
    script = """
import sys
from turnkeep.agents.adapt import Command, adapt
adapt(Command(["cat"]))
print(*{"agents", "openai", "pydantic_ai"} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b""
