"""Files between a page and a chat. A picture's URL can carry no token, so small files travel as data URLs."""

import base64
import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote_to_bytes

import msgspec
from fastapi import Request

from turnkeep.client.chat import Chat
from turnkeep.client.named import NamedChat
from turnkeep.core.limits import MIB
from turnkeep.core.parts import File, FilePart
from turnkeep.core.refusals import Invalid
from turnkeep.http.api.files import served_type

INLINE_BYTES = 8 * MIB
"""For all the files of one response."""

_STORED = re.compile(r"/files/([0-9a-f-]{36})$")


def decoded(data: str, media_type: str, name: str | None) -> File:
    try:  # msgspec takes a fifth of the standard library's time, for which the event loop stands still
        return File(msgspec.convert("".join(data.split()), bytes), media_type, name)
    except ValueError:
        raise Invalid("A file's data is not base64. Encode it again.") from None


def from_url(url: str, media_type: str | None, name: str | None) -> File | str:
    """The file in a data URL, or the ID of a stored one. The server fetches nothing that a browser names."""
    if url[:5].lower() == "data:" and "," in url:
        head, _, data = url[5:].partition(",")
        media_type = media_type or head.partition(";")[0]
        return (
            decoded(data, media_type, name)
            if head.endswith(";base64")
            else File(unquote_to_bytes(data), media_type, name)
        )
    if stored := _STORED.search(url):
        return stored[1]
    raise Invalid("A file must be a data URL, or /v1/files/ID for one that you uploaded. No other URL is fetched.")


async def are_stored_as(chat: Chat, given: Sequence[File | str], stored: Sequence[FilePart]) -> bool:
    async def is_same(file: File | str, part: FilePart) -> bool:
        if isinstance(file, str):
            return file == part.id
        return len(file.data) == part.size and file.data == (await chat.file(part.id)).data

    return len(given) == len(stored) and all([await is_same(*pair) for pair in zip(given, stored, strict=True)])


class FileUrls:
    """Data URLs while there is room in the response, and then the addresses of downloads."""

    def __init__(self, request: Request, chat: NamedChat) -> None:
        self._request, self._chat, self._room = request, chat, INLINE_BYTES
        self._fetched: dict[str, bytes] = {}

    async def fetch_ahead(self, files: Iterable[FilePart]) -> None:
        """Those that will have room, if they are asked for in this order."""
        room, fitting = self._room, set()
        for file in files:
            if file.size <= room:
                room -= file.size
                fitting.add(file.id)
        self._fetched = await self._chat.small_files(list(fitting))

    async def of(self, file: FilePart) -> str:
        if file.size > self._room:
            return str(self._request.url.replace(path=self._download(file), query=""))
        self._room -= file.size
        data = base64.b64encode(self._fetched.get(file.id) or (await self._chat.file(file.id)).data).decode()
        return f"data:{served_type(file.media_type)};base64,{data}"

    def _download(self, file: FilePart) -> str:
        return f"{self._request.scope.get('root_path', '')}/v1/chats/{self._chat.id}/files/{file.id}"
