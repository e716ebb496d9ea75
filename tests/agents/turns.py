"""A turn whose store is a few lists, driven as the worker drives it."""

import asyncio
import uuid
from typing import NamedTuple

import msgspec

from turnkeep.agents.adapt import adapt
from turnkeep.agents.answer import Answer, Draft
from turnkeep.agents.attempt import Waiting, attempt
from turnkeep.agents.failures import TurnFailed
from turnkeep.agents.files import Files
from turnkeep.agents.journal import Journal
from turnkeep.agents.protocol import SideRequest
from turnkeep.agents.replies import ModelRequest
from turnkeep.agents.run import Rules, Run, TurnContext
from turnkeep.core.carrying import carry
from turnkeep.core.endings import Ending
from turnkeep.core.journal import Decision, Reply, for_retry
from turnkeep.core.memory import Memory
from turnkeep.core.parts import StoredPart
from turnkeep.core.stream import reasoning_of, text_of
from turnkeep.core.window import History, Window, window


class Keeper(NamedTuple):
    loaded: dict

    def id_of(self, file):
        return str(uuid.uuid4())

    async def give_to_turn(self, file_id, file):
        return False


class Turn:
    """A provider's failures are not tried again, unless `retry_seconds` is given."""

    def __init__(self, agent, message="Hi", *, window=None, deps=None, input=None, retry_seconds=0, **rules):
        self.adapter = adapt(agent, deps=deps)
        self.context = TurnContext(
            tenant="acme", chat_id=str(uuid.uuid4()), turn_id="t1", agent="a", sender="kim", sender_is_person=True
        )
        self._given = {"message": message, "input": input or message, "window": window or Window()}
        self.files, self.history, self.memory, self.state_type = {}, History(), Memory(), None
        self._rules = Rules(retry_seconds=retry_seconds, time_limit=30, **rules)
        self.events, self.steps, self.calls, self.decisions, self.handed_over = [], {}, {}, [], []

    def emit(self, event):
        self.events.append(event)

    def journal(self, key, step):
        assert key not in self.steps
        self.steps[key] = step

    def log(self, call):
        self.calls[call.key] = call

    def before_write(self, release):
        asyncio.get_running_loop().call_later(0.01, release)

    async def flush(self):
        pass

    async def hand_over(self, agent, message):
        self.handed_over.append((agent, message))
        return "t2"

    async def attempt(self, until=None):
        """Run until the turn ends, waits, or the event `until` is set. Gives the run, or raises its failure."""
        run = self.run = Run(
            context=self.context,
            origin=(self.context.chat_id, self.context.turn_id),
            rules=self._rules,
            files=Files(Keeper(self.files)),
            history=self.history,
            memory=self.memory,
            state_type=self.state_type,
            recorder=self,
            journal=Journal(self.adapter.kind, self.steps, self.decisions, self.journal),
            answer=Answer(self.emit, Draft(text_of(self.events), reasoning_of(self.events))),
            accepted_message=asyncio.Future(),
            **self._given,
        )
        errors = []
        work = asyncio.create_task(attempt(self.adapter, run, errors.append))
        tasks = [work, *([asyncio.create_task(until.wait())] if until else [])]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        self.outcome = None if work.cancelled() else work.result()
        if isinstance(self.outcome, Ending) and (failure := self.outcome.failure):
            raise TurnFailed(failure.code, failure.sentence, failure.detail) from errors[0]
        if isinstance(self.outcome, Ending):
            assert (text_of(self.events), reasoning_of(self.events)) == run.answer.draft
        return run

    async def answer(self):
        await self.attempt()
        assert isinstance(self.outcome, Ending)
        return self.outcome.answer

    async def failure(self):
        try:
            await self.attempt()
        except TurnFailed as failed:
            return failed.failure
        raise AssertionError(f"The turn did not fail: {self.outcome}")

    async def next(self, message, files=()):
        """Carry the turn that has ended, and answer another message. `files` are by their parts."""
        ended, given = self.outcome, self._given
        pairs = given["window"].pairs
        parts = msgspec.json.decode(msgspec.json.encode(ended.parts), type=list[StoredPart])
        sent = given.get("message_files", ())
        pair = carry(len(pairs) + 1, 0, given["message"], ended.answer, stopped=False, parts=parts, files=sent)
        chosen = window(self.history, [*pairs, pair], len(pairs) + 1)
        self._given = {"message": message, "input": message, "window": chosen, "message_files": list(files)}
        self.files |= ended.files | {part.id: files[part] for part in files}
        self.memory, self.events, self.steps, self.decisions = ended.memory, [], {}, []
        return await self.answer()

    def retry(self):
        self.steps, self.events = for_retry(self.steps), []

    async def complete(self, instructions, prompt, max_tokens):
        request = ModelRequest()
        text = await self.adapter.complete(SideRequest(self.context, instructions, prompt, max_tokens), request)
        return text if text is None else (text, request.usage)

    def reply(self, wait, **reply):
        self.decisions.append(Decision(wait, Reply(**reply)))

    async def waits(self):
        await self.attempt()
        return self.outcome.waits if isinstance(self.outcome, Waiting) else []
