import asyncio
import os
import sys
from pathlib import Path

import pytest

from tests.system import answer, environment, said
from turnkeep import Invalid


@pytest.mark.slow
async def test_each_limit_holds_within_capped_memory_and_time(settings_on):
    # The cap counts each thread's stack and heap, so their number must not follow the machine's cores.
    few_threads = {"MALLOC_ARENA_MAX": "2", "TOKIO_WORKER_THREADS": "2"}
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        Path(__file__).with_name("at_the_limits.py"),
        env=os.environ | environment(settings_on("sqlite")) | few_threads,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()[-3000:]
    assert b"All limits hold." in output


async def test_nul_is_kept_and_a_lone_surrogate_is_replaced_everywhere(kim):
    odd, kept = "a\0b\ud83d", "a\0b\ufffd"
    chat = await said(kim, f"tool {odd}")
    await chat.rename(odd)
    assert await answer(chat.send(odd)) == f"Echo: {kept}"
    page, [row] = await chat.read(), (await kim.list()).rows
    assert (page.title, row.title, row.preview) == (kept, kept, f"Echo: {kept}")
    assert page.turns[0].answer == f"Result: found {kept}"
    assert "b\ufffd" in await chat.export()


@pytest.mark.parametrize("blank", ["", " ", "\r\n\t", "\u3000\u00a0"])
async def test_a_blank_message_is_invalid(sqlite_system, blank):
    with pytest.raises(Invalid, match="empty"):
        await (await sqlite_system.tenant()).as_person("kim").start("support", blank)
