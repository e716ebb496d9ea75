"""Files that no turn has taken yet. One is under its tenant's records key until a message names it, then its chat's."""

import hashlib
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import suppress

from sqlalchemy import ColumnElement, case, delete, select

from turnkeep.codecs.envelope import new_material
from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core import access, files, limits
from turnkeep.core.access import Caller
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.parts import File, FilePart
from turnkeep.core.refusals import Invalid, TurnkeepError, no_such_chat, refuse
from turnkeep.services.access import quotas
from turnkeep.services.access.context import is_held, load_access, load_chat
from turnkeep.services.files import blobs
from turnkeep.services.files.blobs import PIECE_BYTES, Blob, StoredFile
from turnkeep.store import content, paging, payloads, tables
from turnkeep.store.database import Store
from turnkeep.store.tables import chats, holds, tenants, uploads
from turnkeep.store.transaction import Row, Tx

_DAY = 24 * 3600 * 10**6
_SMALL_BYTES = 128 * limits.KIB


async def upload(
    store: Store, actor: Actor, chunks: AsyncIterable[bytes], media_type: str | None, name: str | None
) -> FilePart:
    """A caller's file, which they may then name in a message."""
    name, file_id, blob = files.file_name(name), str(uuid.uuid4()), _new_blob(store)
    files.media_type(media_type, name, b"")  # a refusal comes before the first byte is read
    caller = await store.write(_begin_for_caller, actor, file_id, blob)
    try:
        size, start, digest = await _write(store, blob, chunks)
        if not size:
            raise Invalid("The file is empty. If it is a stream, it may have been read already.")
        part = FilePart(file_id, name, files.media_type(media_type, name, start), size, opaque={"sha256": digest})
        await store.write(_complete_for_caller, caller, StoredFile(part, blob))
    except Exception:
        await _abandon(store, blob)
        raise
    return FilePart(part.id, part.name, part.media_type, part.size)


async def store_file(store: Store, chat_id: str, file: File, file_id: str | None = None) -> FilePart:
    """Bytes from turnkeep's own side, as from a tool or an import. `attached.attach` then gives them to a turn.

    The chat may be only reserved. Access is the caller's to check.
    """

    async def whole() -> AsyncIterator[bytes]:
        yield file.data

    file_id, blob = file_id or str(uuid.uuid4()), _new_blob(store)
    await store.write(_begin_for_chat, chat_id, file_id, blob)
    try:
        _, _, digest = await _write(store, blob, whole())
        part = _made_part(file_id, file, digest)
        await store.write(_complete, StoredFile(part, blob))
    except Exception:
        await _abandon(store, blob)
        raise
    return part


async def store_files(store: Store, chat_id: str, given: Sequence[File]) -> list[FilePart]:
    """As `store_file` for each. Small ones that go to the database share transactions."""
    small = [at for at, file in enumerate(given) if store.objects is None and 0 < len(file.data) <= _SMALL_BYTES]
    parts: dict[int, FilePart] = {}
    for start in range(0, len(small), paging.BATCH_ROWS):
        batch = small[start : start + paging.BATCH_ROWS]
        parts |= zip(batch, await store.write(_store_small, chat_id, [given[at] for at in batch]), strict=True)
    return [parts.get(at) or await store_file(store, chat_id, file) for at, file in enumerate(given)]


def _store_small(tx: Tx, chat_id: str, given: Sequence[File]) -> list[FilePart]:
    place, parts = _place_in_chat(tx, chat_id), []
    for file in given:
        blob = Blob(str(uuid.uuid4()), new_material(), in_objects=False)
        part = _made_part(str(uuid.uuid4()), file, hashlib.sha256(file.data).hexdigest())
        _begin(tx, blob, id=part.id, **place)
        tx.insert(tables.pieces, blob_id=blob.id, position=0, sealed=blobs.sealed_piece(blob, 0, file.data))
        _seal(tx, StoredFile(part, blob), chat_id)
        parts.append(part)
    return parts


def _made_part(file_id: str, file: File, digest: str) -> FilePart:
    return FilePart(file_id, files.made_name(file.name), file.media_type, len(file.data), opaque={"sha256": digest})


def _new_blob(store: Store) -> Blob:
    return Blob(str(uuid.uuid4()), new_material(), in_objects=store.objects is not None)


async def _write(store: Store, blob: Blob, chunks: AsyncIterable[bytes]) -> tuple[int, bytes, str]:
    """Returns the file's size, its first bytes and its hash."""
    size, start, digest = 0, b"", hashlib.sha256()
    async for piece in _in_pieces(chunks):
        await blobs.write_piece(store, blob, size // PIECE_BYTES, piece)
        size, start = size + len(piece), start or piece[:32]
        digest.update(piece)
    return size, start, digest.hexdigest()


async def _in_pieces(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    piece, size = bytearray(), 0
    async for chunk in chunks:
        if not isinstance(chunk, bytes | bytearray | memoryview):
            raise Invalid(f"A file holds bytes, not {type(chunk).__name__}. Encode text, or open the file with 'rb'.")
        if (size := size + len(rest := memoryview(chunk).cast("B"))) > limits.FILE_BYTES:
            raise files.too_large()
        while rest:
            room = PIECE_BYTES - len(piece)
            piece += rest[:room]
            rest = rest[room:]
            if len(piece) == PIECE_BYTES:
                yield bytes(piece)
                piece.clear()
    if piece:
        yield bytes(piece)


async def _abandon(store: Store, blob: Blob) -> None:
    """What this cannot reach, a sweep deletes."""
    with suppress(TurnkeepError):
        if await store.write(_drop_unless_taken, blob):
            await blobs.settle(store, blob.id, blob.in_objects, is_used=False)


def _drop_unless_taken(tx: Tx, blob: Blob) -> bool:
    tx.run(delete(uploads).filter_by(blob_id=blob.id))
    return not tx.one(select(tables.files.c.id).filter_by(blob_id=blob.id).limit(1))


def _begin_for_caller(tx: Tx, actor: Actor, file_id: str, blob: Blob) -> Caller:
    context = load_access(tx, actor).require(access.UPLOAD)
    caller = context.caller
    refuse(quotas.upload_refusal(tx, caller))
    whose = {"uploader_id": caller.id, "owner": caller.name if caller.is_person else None}
    _begin(tx, blob, id=file_id, tenant_id=context.tenant.id, key_id=context.tenant.records_key_id, **whose)
    return caller


def _place_in_chat(tx: Tx, chat_id: str) -> dict[str, str | None]:
    if not (stored := load_chat(tx, chat_id)) or not payloads.hold_key(tx, chat_id):
        raise no_such_chat()
    return {"tenant_id": stored.tenant.id, "key_id": chat_id, "uploader_id": None, "owner": None}


def _begin_for_chat(tx: Tx, chat_id: str, file_id: str, blob: Blob) -> None:
    place = _place_in_chat(tx, chat_id)
    tx.delete(uploads, id=file_id, key_id=chat_id)  # an earlier try's
    _begin(tx, blob, id=file_id, **place)


def _begin(tx: Tx, blob: Blob, /, **row: str | None) -> None:
    """These rows come before the first piece, so that a sweep finds the pieces of an upload that broke off."""
    tx.insert(tables.blobs, id=blob.id, in_objects=blob.in_objects, holder_id=None)
    tx.insert(uploads, **row, blob_id=blob.id, created_at=tx.now, details=None)


def _complete_for_caller(tx: Tx, caller: Caller, file: StoredFile) -> None:
    if caller.is_guest:
        quotas.count_upload(tx, caller, file.part.size)
    _complete(tx, file)


def _complete(tx: Tx, file: StoredFile) -> None:
    if not (key_id := tx.scalar(select(uploads.c.key_id).filter_by(blob_id=file.blob.id).with_for_update())):
        raise blobs.upload_gone()
    _seal(tx, file, key_id)


def _seal(tx: Tx, file: StoredFile, key_id: str) -> None:
    details = content.seal(tx.key(key_id), uploads.c.details, file.as_json(), id=file.part.id)
    tx.update(uploads, {"key_id": key_id, "details": details, "created_at": tx.now}, id=file.part.id)


def opened(tx: Tx, row: Row) -> StoredFile:
    return StoredFile.of(content.unseal(tx.key(row.key_id), uploads.c.details, row.details, id=row.id))


def locked(tx: Tx, file_ids: Sequence[str], *where: ColumnElement[bool]) -> dict[str, StoredFile]:
    """The complete uploads among these. Until the commit, no sweep or other message can take them."""
    if not file_ids:
        return {}
    tx.begin()
    wanted = select(uploads).where(uploads.c.id.in_(file_ids), uploads.c.details.is_not(None), *where)
    found = {}
    for row in tx.all(wanted.order_by(uploads.c.id).with_for_update()):
        with suppress(KeyDestroyed):
            found[row.id] = opened(tx, row)
    return found


def of_caller(tx: Tx, context: AccessContext, file_ids: Sequence[str]) -> dict[str, StoredFile]:
    return locked(tx, file_ids, uploads.c.tenant_id == context.tenant.id, uploads.c.uploader_id == context.caller.id)


def address(tx: Tx, actor: Actor, chat_id: str, file_ids: Sequence[str]) -> None:
    """Put uploads under the key of the chat that they are sent to. Erasing it then reaches them, admitted or not."""
    if payloads.hold_key(tx, chat_id):
        for file in of_caller(tx, load_access(tx, actor), file_ids).values():
            _seal(tx, file, chat_id)


def discard(tx: Tx, file_ids: Sequence[str]) -> None:
    """Those that a turn has taken are uploads no more, and stay."""
    tx.run(delete(uploads).where(uploads.c.id.in_(file_ids)))


def erase_of_people(tx: Tx, context: AccessContext, member_ids: Sequence[str]) -> None:
    """Those that were never sent. The others go with their chats."""
    unsent = uploads.c.key_id == context.tenant.records_key_id
    tx.run(delete(uploads).where(unsent, uploads.c.uploader_id.in_(member_ids)))


def _is_stale(tx: Tx) -> ColumnElement[bool]:
    period = select(case((tenants.c.retention < _DAY, tenants.c.retention), else_=_DAY))
    its_period = period.where(tenants.c.id == uploads.c.tenant_id).scalar_subquery()
    held_chat = select(chats.c.id).where(chats.c.id == uploads.c.key_id, is_held()).exists()
    held_tenant = uploads.c.tenant_id.in_(select(holds.c.target_id))
    return (uploads.c.created_at + its_period < tx.now) & ~held_chat & ~held_tenant


def stale(tx: Tx, after: str) -> Sequence[Row]:
    """Each with the chat that it was sent to, if that may still admit it."""
    its_chat = (chats.c.id == uploads.c.key_id) & chats.c.status.in_(("reserved", "live"))
    query = select(uploads.c.id, select(chats.c.id).where(its_chat).scalar_subquery())
    return paging.batch_after(tx, query.where(_is_stale(tx)), after)


def drop_if_stale(tx: Tx, file_id: str) -> int:
    return tx.run(delete(uploads).where(uploads.c.id == file_id, _is_stale(tx)))
