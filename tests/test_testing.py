import subprocess
import sys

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
"""


def test_the_fixture_brings_its_own_server_to_a_users_project(tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TEST)
    ran = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in ran.stdout, ran.stdout
