"""An admin's duties to personal data: erasure, legal holds, a subject's export and key rotation."""

import asyncio
from collections.abc import AsyncIterator

from turnkeep.client.deleting import follow_through
from turnkeep.core import limits
from turnkeep.core.commands import Actor
from turnkeep.core.parts import FilePart
from turnkeep.core.privacy import Exported, Held, Hold, Receipt
from turnkeep.core.refusals import Corrupt, Invalid
from turnkeep.core.views import Page
from turnkeep.services.files import blobs
from turnkeep.services.privacy import erasure, holds, rotation, subject_export
from turnkeep.store.database import Store
from turnkeep.transport.backend import Backend

_POLL_SECONDS = 0.25


def _target(subject: str | None, chat: str | None, tenant: bool) -> tuple[str | None, str | None]:
    if [subject is not None, chat is not None, limits.flag("tenant", tenant)].count(True) != 1:
        raise Invalid("Name one data subject, one chat, or the tenant.")
    return limits.optional_name("data subject", subject), None if chat is None else limits.chat_id(chat)


class Privacy:
    actor: Actor
    _backend: Backend
    _store: Store

    async def erase(
        self, *, subject: str | None = None, chat: str | None = None, owner: str | None = None, former: bool = False
    ) -> Receipt:
        """Erase every chat about a subject, one chat, or all that a person owns. It needs no worker.

        `owner` may have been removed. If someone else has their name now, say `former=True`.
        """
        if [subject, chat, owner].count(None) != 2 or (limits.flag("former", former) and owner is None):
            raise Invalid("Name one data subject, one chat or one owner. Only an owner can be former.")
        if subject is not None:
            erased = await self._store.write(erasure.erase_subject, self.actor, limits.name("data subject", subject))
        elif chat is not None:
            erased = await self._store.write(erasure.erase_chat, self.actor, limits.chat_id(chat))
        else:
            erased = await self._store.write(erasure.erase_owner, self.actor, limits.name("owner", owner or ""), former)
        return await follow_through(self._backend, erased)

    async def erasure(self, erasure_id: str, *, wait: bool = False) -> Receipt:
        """A receipt as it stands now. With `wait`, once a worker has seen Temporal's runs go, however long it takes."""
        erasure_id = limits.name("erasure ID", erasure_id).lower()
        while not (receipt := await self._store.read(erasure.receipt, self.actor, erasure_id)).runs_gone_at and wait:
            await asyncio.sleep(_POLL_SECONDS)
        return receipt

    async def erasures(self, *, limit: int = 50, cursor: str | None = None) -> Page[Receipt]:
        """Newest first."""
        return await self._store.read(erasure.page, self.actor, limit, cursor)

    async def hold(
        self, *, subject: str | None = None, chat: str | None = None, tenant: bool = False, reason: str | None = None
    ) -> Held:
        """Stop retention and refuse erasure. Holding twice is the same as once."""
        target = _target(subject, chat, tenant)
        is_ahead = await self._store.write(holds.place, self.actor, *target, limits.reason(reason))
        await self._backend.ledger.copy_soon()
        return Held(ahead=is_ahead)

    async def release(
        self, *, subject: str | None = None, chat: str | None = None, tenant: bool = False, reason: str | None = None
    ) -> None:
        await self._store.write(holds.release, self.actor, *_target(subject, chat, tenant), limits.reason(reason))
        await self._backend.ledger.copy_soon()

    async def holds(self, *, limit: int = 50, cursor: str | None = None) -> Page[Hold]:
        """Oldest first."""
        return await self._store.read(holds.page, self.actor, limit, cursor)

    async def export_subject(self, subject: str, *, reason: str) -> AsyncIterator[Exported]:
        """All that is held about a subject, chat by chat. Each chat's owner is shown the read."""
        name, why, after = limits.name("data subject", subject), limits.reason(reason), ""
        subject_id = await self._store.write(subject_export.begin, self.actor, name, why)
        while chat_ids := await self._store.read(subject_export.chats_after, subject_id, after):
            for chat_id in chat_ids:
                await self._store.write(subject_export.authorize, self.actor, chat_id, why)
                async for record in self._export_chat(chat_id):
                    yield record
            after = chat_ids[-1]

    async def _export_chat(self, chat_id: str) -> AsyncIterator[Exported]:
        for section in subject_export.SECTIONS:
            cursor: str | None = ""
            while cursor is not None:
                page = await self._store.read(subject_export.page, self.actor, chat_id, section, cursor)
                for record in page.rows:
                    yield record
                    if isinstance(record.data, FilePart):
                        async for piece in self._export_file(chat_id, record.data):
                            yield piece
                cursor = page.cursor

    async def _export_file(self, chat_id: str, part: FilePart) -> AsyncIterator[Exported]:
        offset = 0
        try:
            if file := await self._store.read(subject_export.file, self.actor, chat_id, part):
                async for piece in blobs.read(self._store, file):
                    yield Exported("file_piece", chat_id, {"id": part.id, "offset": offset, "data": piece})
                    offset += len(piece)
        except Corrupt:  # one damaged file must not keep the rest from the subject
            yield Exported("file_piece", chat_id, {"id": part.id, "offset": offset, "corrupt": True})

    async def rotate_key(self, *, subject: str | None = None) -> None:
        """Replace the tenant's key, or a subject's, while chats run."""
        await rotation.rotate(self._store, self.actor, limits.optional_name("data subject", subject))
