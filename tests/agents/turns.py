"""A turn whose store is a few lists, driven as the worker drives it."""

import asyncio
import uuid

from turnkeep.agents.adapt import adapt
from turnkeep.agents.answer import Answer
from turnkeep.agents.run import Run, Scope, TurnContext, current_scope
from turnkeep.core.journal import Reply
from turnkeep.core.stream import reasoning_of, text_of
from turnkeep.core.usage import Usage
from turnkeep.core.window import Window


class Turn:
    def __init__(self, agent, message="Hi", *, window=None, deps=None, budget=None, input=None):
        self.adapter = adapt(agent, deps=deps)
        self.context = TurnContext(
            tenant="acme", chat_id=str(uuid.uuid4()), turn_id="t1", agent="a", sender="kim", sender_is_person=True
        )
        self._given = {"message": message, "input": input or message, "window": window or Window(), "budget": budget}
        self.events, self.steps, self.calls, self.replies, self.handed_over = [], {}, {}, {}, []

    def emit(self, event):
        self.events.append(event)

    def journal(self, key, step):
        assert key not in self.steps
        self.steps[key] = step

    def log(self, call):
        self.calls[call.key] = call

    async def flush(self):
        pass

    async def hand_over(self, agent, message):
        self.handed_over.append((agent, message))
        return "t2"

    async def attempt(self, until=None):
        """Run until the turn ends, waits, or the event `until` is set. Gives the run."""
        run = self.run = Run(
            context=self.context,
            recorder=self,
            answer=Answer(self.emit, text_of(self.events), reasoning_of(self.events)),
            steps=dict(self.steps),
            replies=self.replies,
            usage=sum((step.usage for step in self.steps.values() if step.usage), Usage()),
            **self._given,
        )

        async def answer():
            current_scope.set(Scope(run, ""))
            await self.adapter.answer(run)

        work = asyncio.create_task(answer())
        tasks = [work, *(asyncio.create_task(event.wait()) for event in (run.all_parked, until) if event)]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED, timeout=30)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        run.answer.close()
        assert done
        assert text_of(self.events) == run.text
        if not work.cancelled():
            work.result()
        return run

    async def answer(self):
        run = await self.attempt()
        assert not run.waits
        return run.text

    def reply(self, wait, **reply):
        self.replies[wait.key] = Reply(**reply)

    async def waits(self):
        return list((await self.attempt()).waits.values())
