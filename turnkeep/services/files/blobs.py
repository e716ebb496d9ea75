"""A file's bytes, in sealed pieces, in the database or the object store.

A blob has a key of its own, which is kept only in the sealed details of the rows that name it. So a file changes hands,
from an upload to a turn or from a chat to its fork, with no byte of it copied, and is lost with its last such row.
"""

from collections.abc import AsyncIterator, Sequence

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, delete, exists, select, update

from turnkeep.codecs.envelope import Key
from turnkeep.core.limits import KIB
from turnkeep.core.parts import FilePart
from turnkeep.core.refusals import Corrupt, Misconfigured, NotFound
from turnkeep.store import content, paging
from turnkeep.store.database import Store
from turnkeep.store.objects import Objects
from turnkeep.store.tables import blobs, files, pieces, uploads
from turnkeep.store.transaction import Row, Tx

PIECE_BYTES = 512 * KIB

_PIECE = select(pieces.c.sealed).where(pieces.c.blob_id == bindparam("blob"), pieces.c.position == bindparam("at"))
_ITS_UPLOAD = select(uploads.c.id).where(uploads.c.blob_id == bindparam("blob")).with_for_update(read=True)
_A_HOLDER = select(files.c.id).where(files.c.blob_id == bindparam("blob")).limit(1).with_for_update(read=True)
_IS_UPLOAD, _IS_FILE = (exists().where(table.c.blob_id == blobs.c.id) for table in (uploads, files))
_LOOSE = select(blobs.c.id, blobs.c.in_objects, _IS_FILE.label("is_used")).where(
    blobs.c.holder_id.is_(None), ~_IS_UPLOAD
)


class Blob(Struct, frozen=True):
    id: str
    key: bytes
    in_objects: bool

    def __repr__(self) -> str:
        return f"Blob({self.id})"


class StoredFile(Struct, frozen=True):
    """The sealed details of an upload, or of a turn's file."""

    part: FilePart
    blob: Blob

    def as_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def of(cls, details: bytes) -> "StoredFile":
        return msgspec.json.decode(details, type=cls)


def _objects(store: Store) -> Objects:
    if store.objects is None:
        raise Misconfigured("This file is in an object store. Give this process the others' TURNKEEP_FILES_URL.")
    return store.objects


def sealed_piece(blob: Blob, position: int, plain: bytes) -> bytes:
    return content.seal(Key(blob.id, blob.key), pieces.c.sealed, plain, position=position)


async def write_piece(store: Store, blob: Blob, position: int, plain: bytes) -> None:
    sealed = sealed_piece(blob, position, plain)
    if blob.in_objects:
        await _objects(store).put(blob.id, position, sealed)
    else:
        await store.write(_insert_piece, blob.id, position, sealed)


def _insert_piece(tx: Tx, blob_id: str, position: int, sealed: bytes) -> None:
    if not tx.one(_ITS_UPLOAD, blob=blob_id):
        raise upload_gone()
    tx.put(pieces, [{"blob_id": blob_id, "position": position, "sealed": sealed}])


def upload_gone() -> NotFound:
    return NotFound("The upload was erased, or expired, before it was complete.")


async def read_whole(store: Store, stored: Sequence[StoredFile]) -> list[bytes]:
    """For files that are small together. Those of one piece in the database take one statement in all."""
    small = [each.blob.id for each in stored if each.part.size <= PIECE_BYTES and not each.blob.in_objects]
    sealed, whole = await store.read(_first_pieces, small) if small else {}, []
    for file in stored:
        if piece := sealed.get(file.blob.id):
            whole.append(content.unseal(Key(file.blob.id, file.blob.key), pieces.c.sealed, piece, position=0))
        else:
            whole.append(b"".join([piece async for piece in read(store, file)]))
    return whole


def _first_pieces(tx: Tx, blob_ids: Sequence[str]) -> dict[str, bytes]:
    query = select(pieces.c.blob_id, pieces.c.sealed).where(pieces.c.blob_id.in_(blob_ids), pieces.c.position == 0)
    return {row.blob_id: row.sealed for row in tx.all(query)}


async def read(store: Store, file: StoredFile) -> AsyncIterator[bytes]:
    blob, key = file.blob, Key(file.blob.id, file.blob.key)
    for position in range(-(-file.part.size // PIECE_BYTES)):
        if blob.in_objects:
            sealed = await _objects(store).get(blob.id, position)
        else:
            sealed = await store.read(_piece, blob.id, position)
        if sealed is None:
            where = "the object store that TURNKEEP_FILES_URL names" if blob.in_objects else "the database"
            raise Corrupt(f"Part of the file {file.part.id} is missing from {where}. Restore it from a backup.")
        yield content.unseal(key, pieces.c.sealed, sealed, position=position)


def _piece(tx: Tx, blob_id: str, position: int) -> bytes | None:
    sealed: bytes | None = tx.scalar(_PIECE, blob=blob_id, at=position)
    return sealed


def loose(tx: Tx, after: str) -> Sequence[Row]:
    """Blobs whose upload or holder has gone, however it went: the database itself clears `holder_id`."""
    return paging.batch_after(tx, _LOOSE, after)


async def settle(store: Store, blob_id: str, in_objects: bool, is_used: bool) -> None:
    """Give a loose blob to another file that names it, or delete it. Its row goes last, so a crash forgets nothing."""
    if is_used:
        await store.write(_find_holder, blob_id)
        return
    if in_objects:
        await _objects(store).delete(blob_id)
    await store.write(_delete, blob_id)


async def settle_all(store: Store) -> None:
    after = ""
    while rows := await store.read(loose, after):
        for row in rows:
            await settle(store, *row)
        after = rows[-1].id


def _find_holder(tx: Tx, blob_id: str) -> None:
    tx.run(update(blobs).filter_by(id=blob_id).values(holder_id=tx.scalar(_A_HOLDER, blob=blob_id)))


def _delete(tx: Tx, blob_id: str) -> None:
    tx.run(delete(pieces).filter_by(blob_id=blob_id))
    tx.run(delete(blobs).filter_by(id=blob_id))
