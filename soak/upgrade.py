"""`python -m soak.upgrade`: the last release is killed with chats in every state, and this code goes on with them."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.rig import DATABASES, rig
from tests.agents.shop import SDKS, ran, shop
from tests.fake_provider import FakeProvider, Reply
from tests.system import answer, environment
from turnkeep.store.schema import migrate

RELEASE = "c89c6d4"
ROOT = Path(__file__).parents[1]


def model(request):
    """A message names the tools to call. The answer is their results."""
    wanted, results = request.said("user")[-1].splitlines()[-1].split(), request.results
    if wanted[:1] == ["charge"] and (left := wanted[len(results) :]):
        return Reply(calls=[(left[0], {})], tag=left[0])
    return " ".join(results) or "Hello"


async def left_by_release(settings, url, folder):
    archive = subprocess.run(["git", "archive", RELEASE, "turnkeep"], cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    old = {"cwd": folder, "env": os.environ | environment(settings) | {"PYTHONPATH": str(ROOT)}, "stdout": -1}
    await (await asyncio.create_subprocess_exec(sys.executable, "-m", "turnkeep", "migrate", **old)).wait()
    worker = await asyncio.create_subprocess_exec(sys.executable, "-m", "soak.upgrade_app", url, folder, **old)
    try:
        return json.loads(await worker.stdout.readline())
    finally:
        worker.kill()
        await worker.wait()


async def go_on(chats, provider, folder, kind, left):
    acme = chats.tenant("acme")
    kim, olga = acme.as_person("kim"), acme.as_person("olga")
    assert await answer(kim.turn(f"{kind}-running")) == "charged shipped"
    assert ran(folder, f"{kind}-running") == ["charge", "ship", "ship"]
    assert await answer(kim.turn(f"{kind}-queued")) == "Hello"

    [request] = (await olga.requests(chat=left["waiting"])).rows
    await olga.approve(request.id)
    assert await answer(kim.turn(f"{kind}-waiting")) == "charged refunded"
    assert ran(folder, f"{kind}-waiting") == ["charge", "refund"]

    assert await answer(acme.as_person("lee").chat(left["idle"]).send("Which?")) == "Hello"
    assert "Remember the okapi" in provider.requests[-1].said("user")
    assert await answer(kim.chat(left["idle"]).regenerate(f"{kind}-idle")) == "Hello"
    assert set(left.values()) <= {row.id for row in (await kim.list()).rows}


async def main():
    async with rig() as servers, FakeProvider(model) as provider, asyncio.timeout(600):
        for database in DATABASES:
            with tempfile.TemporaryDirectory() as folder:
                url = f"sqlite:///{folder}/old.db" if database == "SQLite" else servers.postgres.create_database()
                settings = replace(servers.settings(), database_url=url)
                left = await left_by_release(settings, provider.url, folder)
                migrate(url)
                async with shop(provider.url, folder).running(settings) as chats:
                    for kind in SDKS:
                        await go_on(chats, provider, folder, kind, left[kind])
                    acme = chats.tenant("acme")
                    await acme.erasure((await acme.erase(subject="ann@example.com")).id, wait=True)
                    assert len((await acme.as_person("kim").list()).rows) == 2 * len(SDKS)
            print(f"{database}: idle, queued, running and waiting chats of {RELEASE} went on.")


if __name__ == "__main__":
    asyncio.run(main())
