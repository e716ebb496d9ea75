"""Temporal's copy of the ledger. It and the database's each fill the other's gaps.

The copy is the signals in the histories of a few open workflows, its pages. No worker ever runs them: an erasure needs
no worker, and neither does a client that must check the ledger before it reads.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

import msgspec
from temporalio.client import Client, WorkflowExecutionStatus

from turnkeep.codecs.payloads import JSON, SealingCodec
from turnkeep.core import wire
from turnkeep.core.ledger import Entry
from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.services.privacy import format_1, ledger, restoring
from turnkeep.store.database import Store
from turnkeep.transport.connection import with_retries
from turnkeep.transport.runs import Runs

logger = logging.getLogger("turnkeep")

Kept = TypeVar("Kept")

PAGE_EVENTS = 500
_COPY_SECONDS = 5


class Ledger:
    def __init__(self, temporal: Client, store: Store, timeout: float) -> None:
        self._temporal, self._store, self._timeout = temporal, store, timeout
        self._runs = Runs(temporal, timeout)

    async def workflow_id(self, part: int | str) -> str:
        """Deployments may share a namespace. Every backup of this one has the same system key."""
        deployment = (await self._store.key(wire.SYSTEM_KEY)).digest(b"ledger")[:8].hex()
        return f"{wire.LEDGER_PREFIX}{deployment}-{part}"

    async def catch_up(self) -> None:
        """For a database that may have been restored. Nothing else is served until this returns."""
        await self._store.write(format_1.fill_ledger)
        try:
            await self._compare(since_page=0)
            await self.copy()
        except Unavailable as error:
            raise Unavailable(
                "The database was restarted, moved or restored. Nothing is served until it has been checked for "
                f"erasures, holds and removals against Temporal. {error}"
            ) from None
        await self._store.write(restoring.accept)

    async def mend(self) -> None:
        """For the sweep: give each copy what it lacks."""
        await self._compare(since_page=await self._store.read(ledger.last_page))
        await self.copy()

    async def copy_soon(self) -> None:
        """An entry stands though Temporal is down. A sweep then copies it."""
        try:
            async with asyncio.timeout(_COPY_SECONDS):
                await self.copy()
        except (Unavailable, Misconfigured, TimeoutError):
            logger.warning("An erasure, a hold or a removal is not in Temporal yet, so a restore now would undo it.")

    async def copy(self) -> None:
        while True:
            page, entries = await self._store.read(ledger.uncopied)
            if not entries:
                return
            for entry in entries:
                await self._keep_or_drop_tag(entry)
            page = await self._page_with_room() if page is None else page
            await self._store.write(ledger.note_copied, entries, page, await self._append(page, entries))

    async def _keep_or_drop_tag(self, entry: Entry) -> None:
        """A held subject may be newer than the backup, and is then made again from the keyed hash of its name.

        That has a workflow of its own, so that it can go when the subject is erased.
        """
        if entry.scope == "subject" and entry.kind == "erasure":
            await self._runs.delete(await self.workflow_id(entry.targets[0]))
        elif entry.scope == "subject" and (tag := await self._store.read(ledger.tag_of, entry.targets[0])):
            await self._append(entry.targets[0], [tag.hex()])

    async def _page_with_room(self) -> int:
        page = await self._store.read(ledger.last_page)
        while (run := await self._runs.latest(await self.workflow_id(page))) and run.history_length > PAGE_EVENTS:
            page += 1
        return page

    async def _append(self, part: int | str, values: Sequence[Any]) -> str | None:
        """Returns the ID of the run that has them."""
        workflow_id = await self.workflow_id(part)
        signal: dict[str, Any] = {"start_signal": wire.ENTRIES_SIGNAL, "start_signal_args": [values]}
        handle = await with_retries(
            lambda: self._temporal.start_workflow(wire.LEDGER, id=workflow_id, task_queue=wire.LEDGER_QUEUE, **signal),
            self._timeout,
        )
        return handle.result_run_id

    async def _signals(self, part: int | str, kind: type[Kept]) -> list[list[Kept]]:
        """What was not sealed by this deployment is passed over."""
        workflow_id, batches = await self.workflow_id(part), []
        for payload in await SealingCodec(self._store, workflow_id).decode(await self._runs.inputs(workflow_id)):
            with suppress(msgspec.ValidationError):
                if payload.metadata["encoding"] == JSON:
                    batches.append(msgspec.json.decode(payload.data, type=list[kind]))  # type: ignore[valid-type]
        return batches

    async def _compare(self, since_page: int) -> None:
        """Apply what the database lacks of the pages from this one on, and note what Temporal has lost of any."""
        last_page = await self._store.read(ledger.last_page)
        missing: dict[Entry, tuple[int, str | None]] = {}
        for page in count():
            run = await self._runs.latest(await self.workflow_id(page))
            if run is None and page > last_page:
                break
            run_id = run.run_id if run and run.status == WorkflowExecutionStatus.RUNNING else None
            await self._store.write(ledger.note_lost, page, run_id)
            entries = (
                [each for batch in await self._signals(page, Entry) for each in batch] if page >= since_page else []
            )
            for start in range(0, len(entries), 1000):
                found = await self._store.read(ledger.missing_among, entries[start : start + 1000])
                missing |= dict.fromkeys(found, (page, run_id))
        # Removals come last: erasing an owner needs their name, which only the member has.
        for entry in sorted(missing, key=lambda entry: (entry.kind == "removal", entry.at)):
            tags = (
                await self._signals(entry.targets[0], str) if (entry.kind, entry.scope) == ("hold", "subject") else []
            )
            await self._store.write(restoring.apply_again, entry, bytes.fromhex(tags[0][0]) if tags else None)
            await self._store.write(ledger.note_copied, [entry], *missing[entry])
        if missing:
            self._store.keyring.forget()
            logger.warning(
                "The database was restored: %d erasures, holds, releases and removals were applied again.", len(missing)
            )
