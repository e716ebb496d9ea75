"""Pydantic AI's own suite for durable engines."""

from itertools import islice

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from tests.agents.turns import Turn
from turnkeep.agents.pydantic_ai.journal import Journal
from turnkeep.agents.pydantic_ai.steps import Steps, current_steps


class Engine:
    name = "turnkeep"

    def durability(self):
        return Journal()

    async def run(self, agent, prompt):
        self._agent, self._prompt = agent, prompt
        return await self._attempt({})

    async def recover(self, run, *, after=None):
        return await self._attempt({key: self._first[key] for key in islice(run.units, after)})

    async def _attempt(self, steps):
        # The suite has attached the journal already, which is otherwise the adapter's part.
        async def harness(prompt):
            raise NotImplementedError

        turn = Turn(harness, self._prompt)
        turn.adapter, turn.steps = self, steps
        try:
            await turn.attempt()
        except Exception as error:
            self._output = error
        if not hasattr(self, "_first"):
            self._first = dict(turn.steps)
        return EngineRun("t1", self._output, list(turn.steps))

    async def answer(self, run):
        current_steps.set(Steps(run))
        self._output = (await self._agent.run(run.message)).output


class TestJournal(DurableEngineSuite):
    @pytest.fixture
    def engine(self):
        return Engine()

    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"
