"""The user's own workflows, as tools run them: starting one, and watching it for a turn that waits."""

from contextlib import suppress

from temporalio import activity
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.activities.recorder import persistently
from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core import wire
from turnkeep.core.notices import AwaitedWorkflow
from turnkeep.core.wire import Plain
from turnkeep.services.turns import waits
from turnkeep.transport import watches
from turnkeep.transport.backend import Backend

_OPEN = WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW
_ATTEMPTS_FOR_A_LATE_START = 15
"""About half a minute: a start may have been on its way when its turn was stopped."""


def _not_yet(why: str) -> ApplicationError:
    return ApplicationError(Plain(why), type="waits_for_workflow", category=ApplicationErrorCategory.BENIGN)


class UserWorkflows:
    def __init__(self, backend: Backend, client: Client) -> None:
        self._backend, self.client = backend, client

    async def watch(self, awaited: AwaitedWorkflow) -> None:
        await persistently(lambda: watches.watch(self._backend, awaited, self._backend.settings.task_queue))

    @activity.defn(name=wire.CHECK_WORKFLOW)
    async def check(self, awaited: AwaitedWorkflow) -> None:
        """Ends once the turn has been told that the workflow closed, or the workflow that its turn has ended."""
        store, status = self._backend.store, await self._status(awaited.workflow_id)
        if not await store.read(waits.is_open, awaited):
            if status in _OPEN:
                await self.client.get_workflow_handle(awaited.workflow_id).cancel()
            elif status is None and activity.info().attempt < _ATTEMPTS_FOR_A_LATE_START:
                raise _not_yet("The workflow has not started.")
            return
        if status in _OPEN:
            raise _not_yet("The workflow is running.")
        with suppress(KeyDestroyed):
            # It is asked for again, since it may have started just now. Not to be there then is to have been deleted.
            if not await store.read(waits.has_waited, awaited) or await self._status(awaited.workflow_id) in _OPEN:
                raise _not_yet("The turn has not come to wait.")
            await store.write(waits.note_closed, awaited)
            await self._backend.dispatcher.wake(awaited.chat_id)

    async def _status(self, workflow_id: str) -> WorkflowExecutionStatus | None:
        try:
            return (await self.client.get_workflow_handle(workflow_id).describe()).status
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return None
            raise
