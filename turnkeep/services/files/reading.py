"""A caller's download of a file. It is one audited read of the chat, and every piece checks access again."""

from collections.abc import AsyncIterator, Sequence

from turnkeep.core.files import no_such_file
from turnkeep.core.refusals import Corrupt
from turnkeep.services.access import audit
from turnkeep.services.access.context import content_of
from turnkeep.services.chats.reading import Reader
from turnkeep.services.files import attached, blobs
from turnkeep.services.files.blobs import StoredFile
from turnkeep.store.database import Store
from turnkeep.store.transaction import Tx, optimistic, runs_on_loop


@runs_on_loop
def _find(tx: Tx, reader: Reader, file_id: str) -> StoredFile:
    context = reader.require(tx)
    if file := attached.find_for(content_of(tx, context), context.caller, file_id):
        return file
    raise no_such_file()


@optimistic
def authorize(tx: Tx, reader: Reader, file_id: str) -> StoredFile:
    file = _find(tx, reader, file_id)
    audit.record_read(tx, reader.require(tx), "file", reader.reason)
    return file


async def pieces(store: Store, reader: Reader, file: StoredFile) -> AsyncIterator[bytes]:
    try:
        async for piece in blobs.read(store, file):
            await store.read(_find, reader, file.part.id)
            yield piece
    except Corrupt:
        await store.read(_find, reader, file.part.id)  # a piece is not damaged if it has just been erased
        raise


def _find_all(tx: Tx, reader: Reader, file_ids: Sequence[str]) -> list[StoredFile]:
    context = reader.require(tx)
    found = attached.find_all_for(content_of(tx, context), context.caller, file_ids)
    if found.keys() != set(file_ids):
        raise no_such_file()
    return [found[each] for each in file_ids]


def _authorize_all(tx: Tx, reader: Reader, file_ids: Sequence[str]) -> list[StoredFile]:
    found, context = _find_all(tx, reader, file_ids), reader.require(tx)
    for _ in found:
        audit.record_read(tx, context, "file", reader.reason)
    return found


async def whole(store: Store, reader: Reader, file_ids: Sequence[str]) -> list[bytes]:
    """Several files that are small together, each audited as a download is."""
    found = await store.write(_authorize_all, reader, file_ids)
    try:
        return await blobs.read_whole(store, found)
    finally:
        await store.read(_find_all, reader, file_ids)
