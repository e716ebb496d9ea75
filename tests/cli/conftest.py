import asyncio
import json
import os
import sys
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from tests.system import environment
from turnkeep.cli import app


@pytest.fixture
def database():
    """The shell is the same on both."""
    return "sqlite"


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("TURNKEEP_", "TEMPORAL_")):
            monkeypatch.delenv(name)


@dataclass
class Cli:
    """Runs the command in this process, on a thread, while the worker goes on."""

    env: dict

    async def run(self, *args, stdin=None, **env):
        arguments = [str(argument) for argument in args]
        return await asyncio.to_thread(CliRunner().invoke, app, arguments, stdin, self.env | env, False)

    async def ok(self, *args, **options):
        result = await self.run(*args, **options)
        assert result.exit_code == 0, result.output
        return result.stdout

    async def json(self, *args, **options):
        return json.loads(await self.ok(*args, "--json", **options))

    async def refusal(self, *args, **options):
        result = await self.run(*args, "--json", **options)
        assert (result.exit_code, result.stdout) == (1, "")
        return json.loads(result.stderr)["error"]["code"]

    async def spawn(self, *args, **options):
        """The command as a process of its own."""
        options = {"stdin": -3, "stdout": -1, "stderr": -1, "env": os.environ | self.env} | options
        return await asyncio.create_subprocess_exec(sys.executable, "-m", "turnkeep", *args, **options)


@pytest.fixture
def bare():
    """With no settings at all."""
    return Cli({})


@pytest.fixture
def cli(system, acme):
    return Cli(environment(system.settings) | {"TURNKEEP_TENANT": acme.name})


@pytest.fixture
def as_kim(cli):
    return Cli(cli.env | {"TURNKEEP_AS": "kim"})
