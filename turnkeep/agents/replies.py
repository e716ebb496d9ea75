"""Makes each model request of an agent's run a step of the turn, and tries it again while the provider is down."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from turnkeep.agents.answer import Draft, separator_after
from turnkeep.agents.failures import TurnFailed, agent_changed
from turnkeep.agents.journal import started
from turnkeep.agents.providers.faults import fault_of
from turnkeep.agents.run import Run, current_scope
from turnkeep.core.endings import Finish
from turnkeep.core.journal import Step
from turnkeep.core.stream import Event
from turnkeep.core.usage import Usage

OWN_RUN = "agent"
"""The key of the run of the agent that answers. Those of agents inside its tools and guardrails begin otherwise."""

_LONGEST_PAUSE = 60
_PAUSE_IN_PLACE, _PAUSES_IN_PLACE = 5, 20
"""A longer pause, or any after so many, gives up the worker's slot. The turn then resumes by replay."""
_TRIES_FOR_AN_EMPTY_REPLY = 3


class ModelRequest:
    """A request in flight. Its adapter reports to it what the model writes, and what that cost."""

    def __init__(self, speaks_in: Run | None = None) -> None:
        self._answer = speaks_in and speaks_in.answer
        self._before = self._answer.draft if self._answer else Draft()
        self._separator = separator_after(self._before.text)
        self.before_write = speaks_in.recorder.before_write if speaks_in else None
        self.usage = Usage()
        self.model = ""
        self.is_priced = True
        self.finish: Finish = "complete"
        self.has_calls = False

    def say(self, piece: str) -> None:
        if piece and self._answer:
            separator, self._separator = self._separator, ""
            self._answer.say(separator + piece)

    def think(self, piece: str) -> None:
        if piece and self._answer:
            self._answer.think(piece)

    def start_over(self) -> None:
        """Take back what this request has written, as when a fallback model takes over."""
        if self._answer and self._answer.draft != self._before:
            self._answer.replace(self._before)
            self._separator = separator_after(self._before.text)

    def correct(self, text: str, inline_reasoning: str) -> None:
        """Make sure that this is the reply's text: only at its end may some of it turn out to be reasoning."""
        if self._answer and inline_reasoning and not self._answer.draft.reasoning.endswith(inline_reasoning):
            self._answer.replace(Draft(self._before.followed_by(text).text, self._before.reasoning + inline_reasoning))

    def spend(self, usage: Usage, *, is_whole: bool = True) -> None:
        self.usage += usage
        self.is_priced = self.is_priced and (usage.cost is not None or not is_whole)

    def facts(self) -> dict[str, str | int | list[str]]:
        return {
            "gen_ai.request.model": self.model,
            "gen_ai.usage.input_tokens": self.usage.input_tokens,
            "gen_ai.usage.output_tokens": self.usage.output_tokens,
            "gen_ai.response.finish_reasons": [self.finish],
        }

    def as_step(self, value: bytes) -> Step:
        now = self._answer.draft if self._answer else Draft()
        said, thought = now.text[len(self._before.text) :], now.reasoning[len(self._before.reasoning) :]
        return Step(value, said, self.usage, "reply", thought, self.finish, self.has_calls)


Send = Callable[[ModelRequest], Awaitable[bytes]]


@dataclass(frozen=True)
class Backoff:
    first_pause: float = 0.5
    attempts: int | None = None


class Replies:
    """The model's replies in one run of an agent, across its handoffs and approvals."""

    def __init__(self, run: Run, key: str = OWN_RUN, backoff: Backoff = Backoff()) -> None:
        self.run, self.key, self._backoff = run, key, backoff
        self.speaks = key == OWN_RUN
        """What a nested agent says is no part of the answer."""
        self.count = 0
        self._paid = self._pauses = 0
        run.visited.add(key)

    @classmethod
    def nested(cls, run: Run, *given: object) -> "Replies":
        """For an agent that a tool, a hook or a guardrail runs. It is known by what it is given."""
        scope, digest = current_scope.get(), run.journal.digest(*given)
        key = f"{scope.key}/run-{digest}-{scope.count(digest)}"
        former = f"{scope.key}/run-former-{scope.count('run')}"
        return cls(run, former if run.journal.children(former) else key)

    def reply_key(self, number: int) -> str:
        return f"{self.key}/reply-{number}"

    async def next(self, send: Send) -> bytes:
        """The next reply: from the journal, or else from the model, however many tries that takes."""
        while True:
            try:
                return await self.try_next(send)
            except Exception as error:
                await self.back_off(error)

    async def try_next(self, send: Send) -> bytes:
        run, key = self.run, self.reply_key(self.count)
        await self.check_followed()
        if step := run.journal.steps.get(key):
            run.has_replayed = True
            if self.speaks and (step.said or step.thought):
                text, reasoning = run.answer.draft
                run.answer.replace(Draft(text + step.said, reasoning + step.thought))
        else:
            step = await self._request(key, send)
        self.count += 1
        self._paid += step.usage is not None
        if self.speaks:
            run.finish = step.finish
        return step.value

    async def _request(self, key: str, send: Send) -> Step:
        run = self.run
        if self.speaks and self._paid >= run.rules.max_requests:
            sentence = f"The agent made its {run.rules.max_requests} model requests without finishing."
            await run.fail(TurnFailed("max_requests", sentence))
        await run.await_budget()
        with run.step(key) as scope, run.span("chat", None, {}) as span:
            if self.speaks:
                run.answer.catch_up()
            await run.recorder.flush()
            request, began = ModelRequest(run if self.speaks else None), time.monotonic()
            try:
                step = request.as_step(await send(request))
            except asyncio.CancelledError:
                if not scope.parked:  # a provider bills for a request that is cut short, and does not say how much
                    run.cut_off += request.usage + Usage(cost=None)
                raise
            except Exception as error:
                request.start_over()
                run.provider_errors.append(error)
                run.overflowed = self.speaks and fault_of(error).kind == "too_long"
                failure = Step(b"", usage=request.usage, kind="failure", seconds=time.monotonic() - began)
                run.journal.add(f"{key}/failure-{len(self._failures())}", failure)
                raise
            run.journal.add(key, step)
            span.set_attributes(request.facts())
            run.tracing.add_content(span, "turnkeep.reply", step.said)
        if run.rules.budget and run.rules.budget.cost is not None and not request.is_priced:
            sentence = "The agent has a budget of cost, but its model has no known price. Give it a budget of tokens."
            await run.fail(TurnFailed("budget_unpriced", sentence))
        return step

    def _failures(self) -> list[Step]:
        journal = self.run.journal
        steps = (journal.steps[key] for key in journal.children(self.reply_key(self.count)))
        return [step for step in steps if step.kind == "failure"]

    async def back_off(self, error: Exception) -> None:
        """Pause before the request that just failed is tried again. Raises the error if it should not be."""
        run, fault, earlier = self.run, fault_of(error), self._failures()
        if not any(error is known for known in run.provider_errors):  # a fallback's, for all its models
            run.provider_errors.append(error)
        tries = 1 + sum(step.usage is None for step in earlier)  # a pause has no usage
        most = self._backoff.attempts or (_TRIES_FOR_AN_EMPTY_REPLY if fault.kind == "empty" else tries + 1)
        longest = min(self._backoff.first_pause * 2 ** min(tries - 1, 30), _LONGEST_PAUSE)
        pause = round(fault.retry_after or random.uniform(longest / 2, longest), 3) or 0.001
        if (
            not fault.may_pass
            or tries >= most
            or sum(step.seconds for step in earlier) + pause > run.rules.retry_seconds
        ):
            raise error
        key = self.reply_key(self.count)
        run.journal.add(f"{key}/pause-{len(earlier)}", Step(b"", kind="failure", seconds=pause))
        run.answer.catch_up()
        run.recorder.emit(Event("retrying", seconds=pause))
        self._pauses += 1
        if pause > _PAUSE_IN_PLACE or self._pauses > _PAUSES_IN_PLACE:
            run.pause = max(pause, run.pause or 0)
            await run.park()
        with run.step(key):
            await asyncio.sleep(pause)

    def note_done(self) -> None:
        """Mark a run as having come to its end, so that a later retry keeps all of its steps."""
        if (self.run.is_retry or not self.speaks) and f"{self.key}/done" not in self.run.journal.steps:
            self.run.journal.add(f"{self.key}/done", Step(b""))

    async def check_followed(self) -> None:
        """Fail the turn if the agent has passed over a finished tool call: its model would ask for it again."""
        if self.count and (skipped := self.skipped_calls(self.count - 1)):
            await self.run.fail(agent_changed(f"It no longer makes the finished call of {skipped[0]}."))

    def skipped_calls(self, *numbers: int) -> list[str]:
        """The tools of the finished calls that this attempt has not come to: of these replies, or else of all."""
        journal = self.run.journal
        replies = [self.reply_key(number) for number in numbers] or journal.children(self.key)
        finished = (key for reply in replies for key in journal.children(reply) if journal.steps[key].kind == "result")
        return [start.tool for key in finished if key not in self.run.visited and (start := started(journal, key))]
