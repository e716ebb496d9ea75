"""The files of one attempt at a turn: those that its model is given, and those that its tools and model make."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol
from urllib.parse import unquote_to_bytes

from turnkeep.core.files import made_name
from turnkeep.core.limits import FILE_BYTES, MIB
from turnkeep.core.parts import File, FilePart, files_in
from turnkeep.core.window import Window

_HISTORY_FILES, _HISTORY_BYTES = 20, 16 * MIB
_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml", "application/x-yaml")


def wanted_files(window: Window, of_message: Sequence[FilePart]) -> list[FilePart]:
    """The message's own, and the newest of the earlier turns' that fit the bound."""
    wanted, room = list(of_message), _HISTORY_BYTES
    earlier = [file for pair in window.pairs for file in (*pair.files, *files_in(pair.parts))]
    for file in earlier[::-1][:_HISTORY_FILES]:
        if file.size <= room:
            wanted.append(file)
            room -= file.size
    return wanted


class Keeper(Protocol):
    """The store's side of a turn's files."""

    @property
    def loaded(self) -> Mapping[str, File]: ...

    def id_of(self, file: File) -> str:
        """The same in every attempt at the turn, so that a replay stores nothing twice."""

    async def give_to_turn(self, file_id: str, file: File) -> bool:
        """Store a tool's file ahead of the turn's end. Says whether that could be done."""


class Files:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper, self._loaded = keeper, keeper.loaded
        self.made: dict[str, File] = {}

    def get(self, part: FilePart) -> File | str:
        """The file, or the words that stand for one which history no longer holds."""
        return self._loaded.get(part.id) or f"[{part.name or 'a file'} ({part.media_type}) is left out to save room]"

    def keep(self, data: bytes, media_type: str, name: str | None = None) -> FilePart | None:
        """None for one that is over the limit."""
        if len(data) > FILE_BYTES:
            return None
        file = File(data, media_type, made_name(name))
        part = FilePart(self._keeper.id_of(file), file.name, media_type, len(data))
        self.made[part.id] = file
        return part

    async def store(self, parts: Sequence[FilePart]) -> tuple[FilePart, ...]:
        """A finished tool's, so that a stop does not lose them. Returns those that the turn now has."""
        return tuple([part for part in parts if await self._keeper.give_to_turn(part.id, self.made[part.id])])

    def keep_url(self, url: object, name: str | None = None) -> FilePart | None:
        """None for what is no `data:` URL."""
        if not (isinstance(url, str) and url.startswith("data:")):
            return None
        header, _, body = url.removeprefix("data:").partition(",")
        with suppress(ValueError):
            data = base64.b64decode(body) if header.endswith(";base64") else unquote_to_bytes(body)
            return self.keep(data, header.partition(";")[0] or "text/plain", name)
        return None


def data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"


def as_inline_text(file: File) -> str | None:
    """OpenAI-style servers take no text file as a file."""
    if not file.media_type.startswith(_TEXT_TYPES):
        return None
    return f"[The file {file.name or ''} ({file.media_type})]\n{file.data.decode(errors='replace')}\n[End of the file]"
