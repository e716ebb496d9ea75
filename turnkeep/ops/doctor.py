"""Names what is wrong with a deployment. It changes nothing."""

import asyncio
import shlex
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import literal, select
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.codecs.root import generate_root_key
from turnkeep.core.refusals import TurnkeepError, Unavailable
from turnkeep.core.wire import SEARCH_ATTRIBUTES, SYSTEM_KEY
from turnkeep.ops.health import describe_namespace
from turnkeep.services.chats import catalogs, task_queues
from turnkeep.settings import Settings
from turnkeep.store import schema
from turnkeep.store.database import Store
from turnkeep.store.objects import Objects
from turnkeep.store.transaction import Tx
from turnkeep.transport import moving, search_attributes
from turnkeep.transport.connection import connect

PARTS = ("settings", "database", "schema", "root key", "temporal", "search attributes", "workers", "task queues")

_TEMPORAL_SECONDS = 10
_POLL_SECONDS = 75
"""A worker's long poll lasts a minute. Temporal remembers it for five."""
_REMEDIES = {
    RPCStatusCode.NOT_FOUND: "Check TEMPORAL_NAMESPACE.",
    RPCStatusCode.UNAUTHENTICATED: "Check TEMPORAL_API_KEY or the client certificate.",
    RPCStatusCode.PERMISSION_DENIED: "Check TEMPORAL_NAMESPACE, and TEMPORAL_API_KEY or the client certificate.",
}


class Finding(Struct, frozen=True):
    part: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str


async def examine() -> list[Finding]:
    """One finding for each part, from the environment's settings."""
    doctor = _Doctor()
    with doctor.checking("settings"):
        settings = Settings.from_env(database_url="", root_key="")
        doctor.note("settings", f"The task queue is {settings.task_queue!r}.")
        await asyncio.gather(doctor.check_store(), doctor.check_objects(settings), doctor.check_temporal(settings))
        await doctor.check_other_queues(settings.task_queue)
    parts = [*PARTS, *(part for part in doctor.found if part not in PARTS)]
    return [doctor.found.get(part) or Finding(part, "skipped", "Mend what failed first.") for part in parts]


class _Doctor:
    def __init__(self) -> None:
        self.found: dict[str, Finding] = {}
        self._temporal: Client | None = None
        self._abandoned: dict[str, bool] | None = None
        """Whether the database has chats on each task queue that has lost its workers."""

    def note(self, part: str, detail: str, status: Literal["ok", "warning", "failed"] = "ok") -> None:
        self.found[part] = Finding(part, status, detail)

    @contextmanager
    def checking(self, part: str) -> Iterator[None]:
        try:
            yield
        except TurnkeepError as error:
            self.note(part, str(error), "failed")
        except RPCError as error:
            remedy = _REMEDIES.get(error.status, "Check TEMPORAL_ADDRESS and the TLS settings.")
            self.note(part, f"Temporal answered: {error.message.rstrip('.')}. {remedy}", "failed")
        except TimeoutError:
            self.note(part, "Temporal did not answer. Check TEMPORAL_ADDRESS and the TLS settings.", "failed")

    async def check_store(self) -> None:
        root: Any = generate_root_key()  # a stand-in, so that the database is checked even with no key
        with self.checking("root key"):
            root = Settings.from_env(database_url="").root()
        with self.checking("database"):
            store = Store(Settings.from_env(root_key=root, files_url=None))
            try:
                await store.read(Tx.scalar, select(literal(1)))
                self.note("database", f"{store.engine.dialect.name} answers.")
                with self.checking("schema"):
                    await store.read(schema.check)
                    self.note("schema", f"Revision {schema.REVISION} is current.")
                    queues = await store.read(catalogs.abandoned_queues)
                    self._abandoned = {queue: await store.read(task_queues.has_chats, queue) for queue in queues}
                    if "root key" not in self.found:
                        await self._check_key(store)
            finally:
                await store.close()

    async def _check_key(self, store: Store) -> None:
        with self.checking("root key"):
            if await store.read(Tx.key_record, SYSTEM_KEY):
                await store.key(SYSTEM_KEY)
                self.note("root key", "It opens this database.")
            else:
                self.note("root key", "Nothing is sealed yet: the first key to be used becomes this database's.")

    async def check_objects(self, settings: Settings) -> None:
        if settings.files_url:
            with self.checking("object store"):
                objects, probe = Objects(settings.files_url, settings.timeout), str(uuid.uuid4())
                await objects.put(probe, 0, b"doctor")
                await objects.get(probe, 0)
                await objects.delete(probe)
                self.note("object store", "An object was put, read, listed and deleted.")

    async def check_temporal(self, settings: Settings) -> None:
        with self.checking("temporal"):
            async with asyncio.timeout(_TEMPORAL_SECONDS):
                temporal = await connect(settings, None, None, lazy=False)
                kept = (await describe_namespace(temporal)).config.workflow_execution_retention_ttl.ToTimedelta()
            self._temporal = temporal
            where = f"The namespace {temporal.namespace!r} at {temporal.service_client.config.target_host}"
            self.note("temporal", f"{where} keeps closed runs for {kept.total_seconds() / 3600:g} hours.")
            names = ", ".join(SEARCH_ATTRIBUTES)
            if await search_attributes.are_registered(temporal):
                self.note("search attributes", f"{names} are registered.")
            else:
                remedy = "If a worker may not register them, do so as Keyword."
                self.note("search attributes", f"Chats cannot be searched without {names}. {remedy}", "warning")
            with self.checking("workers"):
                await self._check_workers(temporal, settings.task_queue)

    async def check_other_queues(self, own: str) -> None:
        if self._temporal is None or self._abandoned is None:
            return
        with self.checking("task queues"):
            async with asyncio.timeout(_TEMPORAL_SECONDS):
                for queue, has_chats in self._abandoned.items():
                    if queue != own and (has_chats or await moving.has_open_runs(self._temporal, queue)):
                        raise Unavailable(
                            f"Chats or lists belong to the task queue {queue!r}, which has no worker. Start one, "
                            f"or move them to {own!r} with: turnkeep queue move {shlex.quote(queue)}"
                        )
            self.note("task queues", "No chat is left on another task queue without a worker.")

    async def _check_workers(self, temporal: Client, queue: str) -> None:
        request = DescribeTaskQueueRequest(
            namespace=temporal.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        async with asyncio.timeout(_TEMPORAL_SECONDS):
            pollers = (await temporal.workflow_service.describe_task_queue(request, retry=True)).pollers
        recent = {each.identity for each in pollers if time.time() - each.last_access_time.seconds < _POLL_SECONDS}
        if not recent:
            raise Unavailable(f"No worker polls the task queue {queue!r}. Start one, or check TURNKEEP_TASK_QUEUE.")
        self.note("workers", f"Polled in the last {_POLL_SECONDS} seconds by {', '.join(sorted(recent))}.")
