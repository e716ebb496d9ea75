"""Takes commands to their chats' workflows. Every send starts the workflow if it is not running."""

import asyncio
import hashlib
import secrets
from datetime import timedelta
from typing import Any, NamedTuple

from cachetools import TTLCache
from temporalio.client import (
    Client,
    WithStartWorkflowOperation,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import Priority, WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from turnkeep.core import wire
from turnkeep.core.commands import ChatCommand, Outcome, SendTurn, SomeCommand, checked
from turnkeep.core.refusals import no_such_chat
from turnkeep.services.access import quotas
from turnkeep.services.access.context import load_chat
from turnkeep.services.chats import forks, inbox, reserving, task_queues
from turnkeep.services.files import uploads
from turnkeep.services.privacy import cleanup
from turnkeep.settings import Settings
from turnkeep.store.database import Store
from turnkeep.transport.connection import with_retries
from turnkeep.transport.pacing import Pacing
from turnkeep.transport.runs import Runs

_TASK_TIMEOUT = timedelta(seconds=4)
"""How long a chat stalls when its worker dies in the middle of a workflow task."""


class _Route(NamedTuple):
    task_queue: str
    tenant: str
    is_job: bool


class Dispatcher:
    def __init__(self, temporal: Client, store: Store, settings: Settings) -> None:
        self._temporal, self._store, self._settings = temporal, store, settings
        self.pacing = Pacing()
        self._prepared: TTLCache[str, _Route] = TTLCache(10_000, 5)
        """What `prepare` learned of each chat, so that the send which follows it need not read that again."""

    async def prepare(self, command: SomeCommand) -> SomeCommand:
        """Check a command and make its chat ready, so that it can be sealed. It may come back with another chat."""
        command = await self._addressed(checked(command))
        if file_ids := getattr(command, "files", ()):
            await self._store.write(uploads.address, command.actor, command.chat, file_ids)
        return command

    async def _addressed(self, command: SomeCommand) -> SomeCommand:
        if not (isinstance(command, SendTurn) and command.opens):
            command, context = await self._store.read(reserving.check_addressee, command)
            if context.caller.is_guest:
                await self._store.write(quotas.count_command, context)
            if (chat := context.found) and chat.task_queue:
                self._prepared[chat.id] = _Route(chat.task_queue, command.actor.tenant, bool(chat.trigger))
            return command
        turn = await self._store.write(reserving.reserve, command, self._settings.task_queue)
        if turn.chat == command.chat:
            self._prepared[turn.chat] = _Route(self._settings.task_queue, turn.actor.tenant, bool(turn.trigger))
        while turn.fork is not None and await self._store.write(forks.copy_batch, turn.chat):
            pass
        return turn  # type: ignore[return-value]

    async def _route(self, chat_id: str) -> _Route:
        if (stored := await self._store.read(load_chat, chat_id)) is None:
            return _Route(self._settings.task_queue, "", is_job=False)
        if (task_queue := stored.chat.task_queue) is None:
            run = await Runs(self._temporal, self._settings.timeout).latest(wire.chat_workflow(chat_id))
            task_queue = run.task_queue if run else self._settings.task_queue
            if not await self._store.read(task_queues.has_had_workers, task_queue):
                task_queue = self._settings.task_queue
            await self._store.write(task_queues.adopt, chat_id, task_queue)
        return _Route(task_queue, stored.tenant.name, bool(stored.chat.trigger))

    async def _start(self, chat_id: str, *, is_prepared: bool) -> dict[str, Any]:
        """A chat starts on its own task queue, whichever this process has. Its turns inherit the priority."""
        known = self._prepared.pop(chat_id, None) if is_prepared else None
        route = known or await self._route(chat_id)
        fairness_key = hashlib.sha256(route.tenant.encode()).hexdigest()[:12]  # a name may be too long for one
        return {
            "id": wire.chat_workflow(chat_id),
            "task_queue": route.task_queue,
            "priority": Priority(wire.JOB_PRIORITY if route.is_job else None, fairness_key),
            "task_timeout": _TASK_TIMEOUT,
            "id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING,
        }

    async def update(self, command: ChatCommand) -> Outcome:
        return await self._update(command.chat, command.kind, [command]) or Outcome.of(command.id, no_such_chat())

    async def wake(self, chat_id: str) -> None:
        """Return once the workflow has admitted all that was sent before, and has loaded the chat's open work."""
        await self._update(chat_id, wire.WAKE, [])

    async def _update(self, chat_id: str, name: str, args: list[ChatCommand]) -> Outcome | None:
        options = await self._start(chat_id, is_prepared=bool(args))

        async def call() -> Outcome | None:
            start: WithStartWorkflowOperation[Any, Any] = WithStartWorkflowOperation(wire.CONVERSATION, **options)
            try:
                outcome: Outcome | None = await self._temporal.execute_update_with_start_workflow(
                    name, args=args, start_workflow_operation=start, id=secrets.token_urlsafe(9), result_type=Outcome
                )
            except WorkflowUpdateFailedError as error:
                if isinstance(error.cause, ApplicationError) and error.cause.type == "invalid":
                    return None  # what this process sealed does not open: the chat's key has just been destroyed
                raise
            except (RPCError, WorkflowUpdateRPCTimeoutOrCancelledError):
                # The SDK leaves the error on the operation too, and asyncio logs a traceback unless it is read.
                await asyncio.gather(start.workflow_handle(), return_exceptions=True)
                raise
            return outcome

        return await with_retries(call, self._settings.timeout)

    async def signal(self, command: ChatCommand) -> None:
        await self._store.write(inbox.put, command)
        signal = {"start_signal": command.kind, "start_signal_args": [command]}
        await self._start_workflow(await self._start(command.chat, is_prepared=True) | signal)

    async def nudge(self, chat_id: str) -> None:
        """Have the workflow load the chat's open work, whenever a worker comes to it."""
        await self._start_workflow(await self._start(chat_id, is_prepared=False) | {"start_signal": wire.WAKE})

    async def revive(self, chat_id: str) -> None:
        """Start the workflow if it was terminated. If it runs, or the chat is erased, this leaves no trace."""
        if not await self._store.read(cleanup.destroyed_among, [chat_id]):
            await self._start_workflow(await self._start(chat_id, is_prepared=False))

    async def _start_workflow(self, options: dict[str, Any]) -> None:
        await with_retries(lambda: self._temporal.start_workflow(wire.CONVERSATION, **options), self._settings.timeout)
