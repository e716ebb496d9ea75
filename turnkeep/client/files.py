"""Files on their way in and out, a piece at a time."""

import asyncio
import os
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from turnkeep.client.sender import Sender
from turnkeep.core import files, limits
from turnkeep.core.parts import File, FilePart
from turnkeep.core.refusals import Invalid, Refused, TurnkeepError
from turnkeep.services.chats.reading import Reader
from turnkeep.services.files import reading, uploads
from turnkeep.services.files.blobs import PIECE_BYTES
from turnkeep.store.database import Store

Source = bytes | os.PathLike[str] | IO[bytes] | AsyncIterable[bytes]


@dataclass(frozen=True, repr=False)
class FileStream:
    """A file that is never whole in memory. `async for piece in stream` reads it."""

    source: Source
    media_type: str | None = None
    name: str | None = None
    size: int | None = None
    """Set on a download. On an upload it only lets a file that is too large be refused unread."""

    def __repr__(self) -> str:
        return f"FileStream({self.media_type})"

    async def __aiter__(self) -> AsyncIterator[bytes]:
        source = self.source
        if isinstance(source, os.PathLike):
            async for piece in _of_path(Path(source)):
                yield piece
        elif isinstance(source, AsyncIterable) and not isinstance(source, bytes):
            async for piece in source:
                yield piece
        elif hasattr(source, "read"):
            while piece := await asyncio.to_thread(source.read, PIECE_BYTES):
                yield piece
        else:
            yield source


Uploadable = File | FileStream | os.PathLike[str] | IO[bytes]
Attachment = Uploadable | FilePart | str
"""The last two name an upload, or a file that the chat has."""


async def _of_path(path: Path) -> AsyncIterator[bytes]:
    try:
        with await asyncio.to_thread(path.expanduser().open, "rb") as opened:
            if os.fstat(opened.fileno()).st_size > limits.FILE_BYTES:
                raise files.too_large()
            async for piece in FileStream(opened):
                yield piece
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _as_stream(file: Any) -> FileStream:
    if isinstance(file, File):
        return FileStream(file.data, file.media_type, file.name)
    if isinstance(file, os.PathLike) or hasattr(file, "read"):
        return FileStream(file)
    if isinstance(file, FileStream):
        return file
    raise Invalid(f"A file is a File, a FileStream, a Path or an open file, not {type(file).__name__}.")


async def upload(sender: Sender, file: Uploadable) -> FilePart:
    stream = _as_stream(file)
    if (stream.size or 0) > limits.FILE_BYTES:
        raise files.too_large()
    own_name = getattr(stream.source, "name", None)
    name = own_name if stream.name is None and isinstance(own_name, str) else stream.name
    return await uploads.upload(sender.backend.store, sender.actor, stream, stream.media_type, name)


@asynccontextmanager
async def uploaded(sender: Sender, given: Sequence[Attachment]) -> AsyncIterator[tuple[str, ...]]:
    """The IDs for a message that the block sends. What is uploaded here is discarded once no turn can take it."""
    limits.file_count(given)
    file_ids: list[str] = []
    made: list[str] = []
    may_be_admitted = False
    try:
        for file in given:
            if isinstance(file, str | FilePart):
                file_ids.append(limits.file_id(file if isinstance(file, str) else file.id))
            else:
                made.append((await upload(sender, file)).id)
                file_ids.append(made[-1])
        may_be_admitted = True  # also after a time-out
        yield tuple(file_ids)
        may_be_admitted = sender.signals
    except Refused:
        may_be_admitted = False
        raise
    finally:
        if made and not may_be_admitted:
            with suppress(TurnkeepError):  # then a sweep does it
                await sender.backend.store.write(uploads.discard, made)


async def download(store: Store, reader: Reader, file_id: str) -> FileStream:
    """The first piece is read here, so that a store which is out of reach is an error before any byte is sent."""
    file = await store.write(reading.authorize, reader, limits.file_id(file_id))
    rest = reading.pieces(store, reader, file)

    async def pieces(first: bytes) -> AsyncIterator[bytes]:
        yield first
        async for piece in rest:
            yield piece

    return FileStream(pieces(await anext(rest, b"")), file.part.media_type, file.part.name, file.part.size)
