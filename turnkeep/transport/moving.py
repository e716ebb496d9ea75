"""Moves chats to this deployment's task queue. It needs no worker, and may be cut off and run again."""

import asyncio
from contextlib import suppress
from functools import partial

import msgspec
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy

from turnkeep.codecs.payloads import SealingCodec
from turnkeep.core import wire
from turnkeep.core.commands import AnyCommand
from turnkeep.core.notices import AwaitedWorkflow, Dispatch
from turnkeep.core.refusals import Invalid, NotFound, Refused, no_such_chat
from turnkeep.services.access.context import load_chat
from turnkeep.services.chats import inbox, task_queues
from turnkeep.services.turns import waits
from turnkeep.transport import watches
from turnkeep.transport.backend import Backend
from turnkeep.transport.connection import with_retries
from turnkeep.transport.runs import Runs, on_task_queue

_REASON = "Moved to another task queue."
_RUNS_A_PAGE = 50
_STARTED_ANEW = {wire.DISPATCH: Dispatch, wire.WORKFLOW_WATCH: AwaitedWorkflow}
"""Workflows whose input is all their state, with its type."""
_KINDS = wire.CONVERSATION, wire.CHAT_LIST, wire.ERASURE, wire.SWEEP


def _runs_on(task_queue: str, *kinds: str) -> str:
    listed = ", ".join(f"'{kind}'" for kind in kinds)
    return f"{on_task_queue(task_queue)} AND WorkflowType IN ({listed})"


def _open_runs_on(task_queue: str) -> str:
    return f"{_runs_on(task_queue, *_KINDS, *_STARTED_ANEW)} AND ExecutionStatus = 'Running'"


async def has_open_runs(temporal: Client, task_queue: str) -> bool:
    return (await temporal.count_workflows(_open_runs_on(task_queue))).count > 0


class Mover:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._store, self._target = backend, backend.store, backend.settings.task_queue
        self._runs = Runs(backend.temporal, backend.settings.timeout)

    async def move_chat(self, chat_id: str) -> None:
        stored = await self._store.read(load_chat, chat_id)
        if not (stored and stored.chat.status == "live"):
            raise no_such_chat()
        await self._store.write(task_queues.move, chat_id, self._target)
        await self._restart(chat_id)
        for awaited in await self._store.read(waits.awaited_in, chat_id):
            await watches.watch(self._backend, awaited, self._target, WorkflowIDConflictPolicy.TERMINATE_EXISTING)

    async def move_queue(self, source: str) -> int:
        """Returns the number of chats."""
        if source == self._target:
            raise Invalid(f"{source!r} is this task queue. Set TURNKEEP_TASK_QUEUE to the one that chats move to.")
        if not await self._store.read(task_queues.is_known, source):
            raise NotFound(f"This database has no chat or worker on a task queue {source!r}. Check the spelling.")
        await self._runs.delete_schedule(wire.SWEEP_PREFIX + source)
        # Only Temporal knows where a chat from format 1 runs.
        async for runs in self._runs.pages(_runs_on(source, wire.CONVERSATION), _RUNS_A_PAGE):
            for run in runs:
                await self._store.write(task_queues.adopt, run.id.removeprefix(wire.CHAT_PREFIX), source)
        moved, after = 0, ""
        while batch := await self._store.write(task_queues.move_batch, source, self._target, after):
            await asyncio.gather(*(self._restart(chat.id) for chat in batch))
            moved, after = moved + sum(chat.status == "live" for chat in batch), batch[-1].id
        async for runs in self._runs.pages(_open_runs_on(source), _RUNS_A_PAGE):
            await asyncio.gather(*map(self._end, runs))
        await self._store.write(task_queues.forget, source)
        return moved

    async def _end(self, run: WorkflowExecution) -> None:
        """A list is rebuilt at its next call, and the sweep takes up an erasure."""
        if run.workflow_type == wire.CONVERSATION:  # left by a move that was cut off
            await self._restart(run.id.removeprefix(wire.CHAT_PREFIX))
        elif run.workflow_type in _STARTED_ANEW:
            await self._start_anew(run)
        else:
            await self._runs.end(run.id, _REASON, run.run_id)

    async def _start_anew(self, run: WorkflowExecution) -> None:
        """In one call with its termination, so that a move which is cut off loses no notice."""
        for payload in await SealingCodec(self._store, run.id).decode(await self._runs.inputs(run.id, run.run_id)):
            given = msgspec.json.decode(payload.data, type=_STARTED_ANEW[run.workflow_type])
            start = partial(
                self._backend.temporal.start_workflow,
                run.workflow_type,
                given,
                id=run.id,
                task_queue=self._target,
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
            )
            await with_retries(start, self._backend.settings.timeout)

    async def _restart(self, chat_id: str) -> None:
        run = await self._runs.latest(wire.chat_workflow(chat_id))
        if run and run.status == WorkflowExecutionStatus.RUNNING and run.task_queue != self._target:
            kept = await self._keep_signals(chat_id, run.run_id, 0)
            await self._runs.end(run.id, _REASON, run.run_id)
            await self._keep_signals(chat_id, run.run_id, kept)
        stored = await self._store.read(load_chat, chat_id)
        unread = await self._store.read(inbox.oldest, chat_id)
        if unread or (stored and stored.chat.current):
            await self._backend.dispatcher.revive(chat_id)

    async def _keep_signals(self, chat_id: str, run_id: str, skip: int) -> int:
        """Another service's signal may be nowhere but in this run. One that was admitted keeps its outcome."""
        workflow_id = wire.chat_workflow(chat_id)
        sent = await self._runs.inputs(workflow_id, run_id)
        for payload in await SealingCodec(self._store, workflow_id).decode(sent[skip:]):
            with suppress(ValueError, RecursionError, Refused):  # no command, so no worker would have taken it
                command = msgspec.json.decode(payload.data, type=AnyCommand)
                if payload.metadata["encoding"] != wire.UNOPENED and command.chat == chat_id:
                    await self._store.write(inbox.put, command)
        return len(sent)
