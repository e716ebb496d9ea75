import subprocess
import sys

import pytest

USERS_TEST = """
import asyncio

pytest_plugins = ["turnkeep.testing"]

async def shout(message):
    return message.upper()

def test_shouting(turnkeep):
    async def talk():
        async with turnkeep(shout) as desk:
            return await desk.say("hello")

    assert asyncio.run(talk()).answer == "HELLO"

async def hoarse(message):
    raise RuntimeError("no voice left")

def test_failing(turnkeep):
    async def talk():
        async with turnkeep(hoarse) as desk:
            return await desk.say("hello")

    failed = asyncio.run(talk())
    assert (failed.state, failed.error_code) == ("failed", "agent_error")
    assert "no voice left" in failed.error_detail and "no voice" not in failed.error
"""


@pytest.mark.slow
def test_the_fixture_brings_its_own_server_to_a_users_project(tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TEST)
    ran = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in ran.stdout, ran.stdout
