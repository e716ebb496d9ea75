"""Makes each tool call of an agent's run a step of the turn, and binds approvals to it.

A call is known by the reply that asked for it, its tool and its arguments. A provider's call ID only tells apart two
calls of one reply that are otherwise the same, and is stored nowhere.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from turnkeep.agents.deps.snapshots import Unrestorable
from turnkeep.agents.failures import TurnFailed, agent_changed, describe
from turnkeep.agents.journal import Journal, Start, canonical, started
from turnkeep.agents.replies import Replies
from turnkeep.core.journal import Call, Details, Reply, Step, Wait
from turnkeep.core.limits import TOOL_RESULT_BYTES
from turnkeep.core.parts import TOOL_FAILED, FilePart
from turnkeep.core.stream import Event, EventType
from turnkeep.core.text import clean, cut
from turnkeep.tracing import mark_failed

_TICKS_FOR_HOOKS = 25
"""Passes of the event loop, in which the SDK gets round to a replayed call's hooks before the next is restored."""


class ToolCall(NamedTuple):
    key: str
    name: str
    arguments: str
    id: str = ""
    """What readers know it by."""

    @property
    def asked_key(self) -> str:
        """A tool that asks for approval itself runs twice. This is the key of the first run, up to its asking."""
        return f"{self.key}-asked"

    @property
    def approval(self) -> Wait:
        arguments = cut(clean(self.arguments), TOOL_RESULT_BYTES)
        return Wait(f"{self.key}/approval", "approval", clean(self.name), Details(arguments=arguments, call_id=self.id))


class ToolOutcome(NamedTuple):
    value: bytes
    """What the journal keeps."""
    result: str
    """What the execution log shows."""
    failed: bool = False
    needs_approval: bool = False
    """The tool itself asked for approval, and runs again once it has that."""
    files: tuple[FilePart, ...] = ()
    """Those in the result, as the run's `Files` has kept them."""


Work = Callable[[], Awaitable[ToolOutcome]]


class CallIds:
    """IDs that are unique in a turn: the provider's own, unless it uses one again."""

    def __init__(self) -> None:
        self._uses = Counter[str]()

    def new(self, given: str) -> str:
        self._uses[given] += 1
        return self.latest(given)

    def latest(self, given: str) -> str:
        return clean(given) if self._uses[given] < 2 else f"{clean(given)}_{self._uses[given]}"


def call_key(journal: Journal, reply_key: str, name: str, arguments: str, repeat: int) -> str:
    return f"{reply_key}/call-{journal.digest(name, canonical(arguments))}-{repeat}"


def denial(reply: Reply) -> str | None:
    """What the model is told. With no note, None leaves it to the SDK's own words."""
    return f"The request was denied. {reply.text}" if reply.text else None


class Calls:
    """The tool calls of one run of an agent."""

    def __init__(self, replies: Replies) -> None:
        self.replies, self.run, self._journal = replies, replies.run, replies.run.journal
        self._ids: defaultdict[str, list[object]] = defaultdict(list)
        self._has_changes = any(step.changes for step in self._journal.steps.values())
        self._expected: tuple[object, dict[object, ToolCall]] = None, {}
        self.has_decisions = bool(self._journal.decided_keys()) or self.run.is_retry
        """If so, a tool that needs no approval now may have needed one before."""
        self._call_ids = CallIds()
        self._restoring = asyncio.Lock()

    def expect(self, reply: object, calls: Callable[[], Iterable[tuple[object, str, str]]]) -> None:
        """Note the calls of the latest reply in its order, which may not be that of their starts."""
        if self._expected[0] is not reply:
            known = {each[0]: self._identify(*each) for each in calls()}
            if self.replies.speaks:
                known = {given: call._replace(id=self._call_ids.new(str(given))) for given, call in known.items()}
            self._expected = reply, known

    def identify(self, call_id: object, name: str, arguments: str) -> ToolCall:
        """As the model wrote it. The name and arguments serve for a call that it did not, such as one from code."""
        return self._expected[1].get(call_id) or self._identify(call_id, name, arguments)

    def _identify(self, call_id: object, name: str, arguments: str) -> ToolCall:
        reply_key = self.replies.reply_key(self.replies.count - 1)
        alike = self._ids[call_key(self._journal, reply_key, name, arguments, 0)]
        if call_id not in alike:
            alike.append(call_id)
        key = call_key(self._journal, reply_key, name, arguments, alike.index(call_id))
        key = self._same_in_abandoned_run(key) or key
        return ToolCall(key, name, arguments, f"call_{self._journal.digest(key)}")

    def _abandoned_calls(self) -> list[str]:
        """A tool that runs again may give its nested agent another prompt, such as one with the time in it. That is a
        new run, but what the earlier run has done, and what was decided for it, still counts."""
        if self.replies.speaks:
            return []
        prefix = self.replies.key.rpartition("/run-")[0] + "/run-"
        marks = (key for key in (*self._journal.steps, *self._journal.decided_keys()) if key.startswith(prefix))
        paths = (key.removeprefix(prefix).split("/") for key in marks if key.endswith(("/start", "/approval")))
        calls = {prefix + "/".join(path[:3]) for path in paths if prefix + path[0] not in self.run.visited}
        return sorted(calls)

    def _same_in_abandoned_run(self, key: str) -> str | None:
        if key in self._journal.steps or started(self._journal, key):
            return None
        name = key.rpartition("/")[2]
        return next((other for other in self._abandoned_calls() if other.endswith(f"/{name}")), None)

    def needed_approval(self, call: ToolCall) -> bool | None:
        """What the approval policy said of this call before. It is asked only while this is None."""
        if self._journal.decision_on(call.approval):
            return True
        start = started(self._journal, call.key)
        return start.was_approved if start else None

    def awaits_approval(self, call: ToolCall) -> bool:
        """Its policy required approval. If the tool asked for that itself, replaying its first run asks again."""
        return bool(self.needed_approval(call)) and call.asked_key not in self._journal.steps

    def is_finished(self, call: ToolCall) -> bool:
        return call.key in self._journal.steps

    def has_started(self, call: ToolCall) -> bool:
        return started(self._journal, call.key) is not None

    def denied(self, call: ToolCall) -> Reply | None:
        decision = self._journal.decision_on(call.approval)
        return decision.reply if decision and not decision.reply.approved else None

    async def decide(self, approvals: Sequence[ToolCall], others: Sequence[Wait] = ()) -> list[Reply]:
        """The replies to these approvals, then to the other requests. The turn waits until it has them all."""
        await self._restore_finished()
        is_open = {call: call.key not in self._journal.steps and not self._passed_without(call) for call in approvals}
        replies = iter(await self.run.wait([*(call.approval for call in approvals if is_open[call]), *others]))
        return [*(next(replies) if is_open[call] else Reply() for call in approvals), *replies]

    def _passed_without(self, call: ToolCall) -> bool:
        return self.needed_approval(call) is False and call.asked_key not in self._journal.steps

    async def call(self, call: ToolCall, work: Work, *, approved: bool = True, logged: bool = True) -> bytes:
        """Call a tool once, and log it. Without `approved`, a tool that asked for approval before does so again."""
        self.run.visited.add(call.key)
        for key in (call.key,) if approved else (call.asked_key, call.key):
            if step := self._journal.steps.get(key):
                if step.changes:
                    await self._restore_finished(through=step.changes.order)
                    await self._restore(key)
                return step.value
        await self._check_is_new(call)
        await self._restore_finished()
        return await self._run_tool(call, work, logged)

    async def _check_is_new(self, call: ToolCall) -> None:
        if self.replies.reply_key(self.replies.count) in self._journal.steps:
            await self.run.fail(agent_changed(f"It now makes a call of {call.name} that it had passed over."))
        for other in self._abandoned_calls():
            start = started(self._journal, other)
            if start and start.tool == call.name and other in self._journal.steps and other not in self.run.visited:
                await self.run.fail(
                    agent_changed(f"A nested agent would call {call.name} again, with other arguments.")
                )

    async def _run_tool(self, call: ToolCall, work: Work, logged: bool) -> bytes:
        run = self.run
        entry = (
            Call(call.key, "tool", clean(call.name), cut(clean(call.arguments), TOOL_RESULT_BYTES)) if logged else None
        )
        facts = {"gen_ai.tool.name": clean(call.name), "gen_ai.tool.call.id": call.id}
        with run.step(call.key, is_tool=True), run.span("execute_tool", clean(call.name), facts) as span:
            if not self.has_started(call):
                was_approved = self._journal.decision_on(call.approval) is not None
                self._journal.add(f"{call.key}/start", Start(clean(call.name), was_approved).as_step())
            run.answer.catch_up()
            if entry:
                run.recorder.log(entry)
                run.recorder.emit(self._event("tool_call", call, arguments=entry.arguments))
            await run.recorder.flush()
            began = time.monotonic()
            try:
                outcome = await run.deps.run(call.key, self._with_stored_files(work))
            except Exception as error:
                self._log_end(call, entry, began, describe(error), failed=True)
                raise
            self._log_end(call, entry, began, outcome.result, failed=outcome.failed)
            if outcome.failed:
                mark_failed(span, "tool_error")
            run.tracing.add_content(span, "gen_ai.tool.call.arguments", clean(call.arguments))
            run.tracing.add_content(span, "gen_ai.tool.call.result", clean(outcome.result))
            changes, dispute = run.deps.finish(call.key)
            key = call.asked_key if outcome.needs_approval else call.key
            kind: Literal["note", "result"] = "note" if outcome.needs_approval else "result"
            step = Step(outcome.value, kind=kind, failed=outcome.failed, changes=changes)
            self._journal.add(key, replace(step, call_id=call.id, files=outcome.files) if outcome.files else step)
            run.restored.add(key)
            if changes and self.replies.speaks:
                run.note_memory()
            await run.recorder.flush()
            if dispute:
                await self._fail_to_restore(dispute)
        return outcome.value

    async def _with_stored_files(self, work: Work) -> ToolOutcome:
        """A nested agent's results are no part of the answer."""
        outcome = await work()
        return outcome._replace(files=await self.run.files.store(outcome.files if self.replies.speaks else ()))

    def _event(self, kind: EventType, call: ToolCall, **more: Any) -> Event:
        return Event(kind, tool=clean(call.name), call_id=call.id, nested=not self.replies.speaks, **more)

    def _log_end(self, call: ToolCall, entry: Call | None, began: float, result: str, *, failed: bool) -> None:
        if entry is None:
            return
        result, seconds = cut(clean(result), TOOL_RESULT_BYTES), round(time.monotonic() - began, 3)
        self.run.recorder.log(replace(entry, result=result, failed=failed, seconds=seconds))
        told = TOOL_FAILED if failed else result  # the exception's text is for operators, who have the log
        self.run.recorder.emit(self._event("tool_result", call, result=told, failed=failed))

    async def _restore_finished(self, through: int | None = None) -> None:
        """Restore the dependencies as the latest reply's finished calls left them, in the order that they finished."""
        steps = self._journal.steps
        keys = self._journal.children(self.replies.reply_key(self.replies.count - 1)) if self._has_changes else ()
        due = sorted((changes.order, key) for key in keys if (changes := steps[key].changes))
        for order, key in due:
            if key not in self.run.restored and (through is None or order <= through):
                await self._restore(key)

    async def _restore(self, key: str) -> None:
        async with self._restoring:
            if key in self.run.restored or not (changes := self._journal.steps[key].changes):
                return
            for _ in range(_TICKS_FOR_HOOKS):
                await asyncio.sleep(0)
            try:
                await self.run.deps.restore(key, changes, self._has_finished, self.run.newer_state)
            except Unrestorable as problem:
                await self._fail_to_restore(problem)
            self.run.restored.add(key)
            if self.run.is_retry:
                self.run.note_memory()

    def _has_finished(self, key: str) -> bool:
        return key in self._journal.steps or ToolCall(key, "", "").asked_key in self._journal.steps

    async def _fail_to_restore(self, problem: Unrestorable) -> None:
        sentence = "What the agent's tools had changed in its dependencies cannot be restored. Send a new message."
        await self.run.fail(TurnFailed("state_not_restored", sentence, str(problem)))
