"""Moves chats to this deployment's task queue. It needs no worker, and may be cut off and run again."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

import msgspec
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus

from turnkeep.codecs.payloads import SealingCodec
from turnkeep.core import wire
from turnkeep.core.commands import AnyCommand
from turnkeep.core.refusals import Invalid, NotFound, Refused, no_such_chat
from turnkeep.services.access.context import load_chat
from turnkeep.services.chats import inbox, task_queues
from turnkeep.transport.backend import Backend
from turnkeep.transport.connection import with_retries
from turnkeep.transport.runs import Runs

_REASON = "Moved to another task queue."
_RUNS_A_PAGE = 50


def _runs_on(task_queue: str) -> str:
    quoted = task_queue.replace("\\", "\\\\").replace("'", "\\'")
    kinds = ", ".join(f"'{kind}'" for kind in (wire.CONVERSATION, wire.CHAT_LIST, wire.ERASURE, wire.SWEEP))
    return f"TaskQueue = '{quoted}' AND WorkflowType IN ({kinds})"


async def has_open_runs(temporal: Client, task_queue: str) -> bool:
    return (await temporal.count_workflows(f"{_runs_on(task_queue)} AND ExecutionStatus = 'Running'")).count > 0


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

    async def move_queue(self, source: str) -> int:
        """Returns the number of chats."""
        if source == self._target:
            raise Invalid(f"{source!r} is this task queue. Set TURNKEEP_TASK_QUEUE to the one that chats move to.")
        if not await self._store.read(task_queues.is_known, source):
            raise NotFound(f"This database has no chat or worker on a task queue {source!r}. Check the spelling.")
        await self._runs.delete_schedule(wire.SWEEP_PREFIX + source)
        async for runs in self._pages(source):  # only Temporal knows where a chat from format 1 runs
            for run in runs:
                if run.workflow_type == wire.CONVERSATION:
                    await self._store.write(task_queues.adopt, run.id.removeprefix(wire.CHAT_PREFIX), source)
        moved, after = 0, ""
        while chat_ids := await self._store.write(task_queues.move_batch, source, self._target, after):
            await asyncio.gather(*map(self._restart, chat_ids))
            moved, after = moved + len(chat_ids), chat_ids[-1]
        async for runs in self._pages(source):
            await asyncio.gather(*(self._end(run) for run in runs if run.status == WorkflowExecutionStatus.RUNNING))
        await self._store.write(task_queues.forget, source)
        return moved

    async def _pages(self, task_queue: str) -> AsyncIterator[Sequence[WorkflowExecution]]:
        pages = self._backend.temporal.list_workflows(_runs_on(task_queue), page_size=_RUNS_A_PAGE)
        while True:
            await with_retries(pages.fetch_next_page, self._backend.settings.timeout)
            yield pages.current_page or ()
            if not pages.next_page_token:
                return

    async def _end(self, run: WorkflowExecution) -> None:
        """A list is rebuilt at its next call, and the sweep takes up an erasure."""
        if run.workflow_type == wire.CONVERSATION:  # left by a move that was cut off
            await self._restart(run.id.removeprefix(wire.CHAT_PREFIX))
        else:
            await self._runs.end(run.id, _REASON, run.run_id)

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
