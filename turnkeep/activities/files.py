"""An attempt's files: loading those that its model is given, and storing those that it made."""

import asyncio
import hashlib
import logging
import uuid
from collections.abc import Sequence
from functools import partial

from turnkeep.activities.recorder import persistently
from turnkeep.agents.files import wanted_files
from turnkeep.agents.journal import Journal
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.files import for_model, no_such_file, of_message
from turnkeep.core.parts import File, FilePart, files_in
from turnkeep.core.refusals import Corrupt, Misconfigured, NotFound, TurnkeepError
from turnkeep.core.window import Window
from turnkeep.services.access.context import load_chat
from turnkeep.services.files import attached, blobs, uploads
from turnkeep.services.files.blobs import StoredFile
from turnkeep.services.turns import attempts
from turnkeep.services.turns.attempts import Claim
from turnkeep.store.content import ChatContent
from turnkeep.store.database import Store
from turnkeep.store.transaction import Tx, runs_on_loop

logger = logging.getLogger("turnkeep")


class TurnFiles:
    def __init__(self, store: Store, claim: Claim, journal: Journal) -> None:
        self._store, self._claim, self._chat_id, self._journal = store, claim, claim.chat.id, journal
        self._storing = asyncio.Lock()
        """Calls that run side by side may return the same file."""
        self.of_message: Sequence[FilePart] = of_message(claim.turn)
        self.loaded: dict[str, File] = {}

    async def load(self, window: Window) -> Failure | None:
        """An earlier turn's file that is damaged or has expired is left out. The message's own fails the turn."""
        for part in wanted_files(window, self.of_message):
            try:
                if part.id not in self.loaded:
                    self.loaded[part.id] = await persistently(partial(self._read, part))
            except (Corrupt, NotFound) as error:
                if part in self.of_message:
                    return Failure("corrupt", str(error))
                if isinstance(error, Corrupt):
                    logger.warning("Part of chat %s is left out. %s", self._chat_id, str(error))
            except Misconfigured as error:
                return _out_of_reach(error)
        return None

    async def _read(self, part: FilePart) -> File:
        file = await self._store.read(_find, self._chat_id, part.id)
        data = b"".join([piece async for piece in blobs.read(self._store, file)])
        return File(for_model(data, part.media_type), part.media_type, part.name)

    def id_of(self, file: File) -> str:
        content = self._journal.digest(hashlib.sha256(file.data).digest(), file.media_type, file.name)
        return str(uuid.uuid5(uuid.UUID(self._chat_id), f"{self._claim.turn.id}\n{content}"))

    async def give_to_turn(self, file_id: str, file: File) -> bool:
        """It does not wait out an outage, since the call is journaled only after it. The turn's end tries again."""
        try:
            async with self._storing:
                if file_id not in await self._store.read(_file_ids, self._claim):
                    await uploads.store_file(self._store, self._chat_id, file, file_id)
                    await self._store.write(_attach, self._claim, file_id)
        except TurnkeepError:
            return False
        return True

    async def save(self, ending: Ending) -> Failure | None:
        """Those that the turn lacks become its own in the transaction that ends it."""
        made = {part.id for part in files_in(ending.parts)} & ending.files.keys()
        try:
            for file_id in made and made - await persistently(partial(self._store.read, _file_ids, self._claim)):
                file = ending.files[file_id]
                await persistently(partial(uploads.store_file, self._store, self._chat_id, file, file_id))
        except (Misconfigured, NotFound) as error:
            return _out_of_reach(error)
        return None


def _out_of_reach(error: Exception) -> Failure:
    return Failure(
        "files_unavailable", "The worker cannot use the store of files. An operator can see why.", str(error)
    )


def _content(tx: Tx, chat_id: str, *, lock: bool = False) -> ChatContent:
    if stored := load_chat(tx, chat_id, lock=lock):
        return ChatContent(tx, chat_id, stored.retention)
    raise no_such_file()


@runs_on_loop
def _find(tx: Tx, chat_id: str, file_id: str) -> StoredFile:
    if file := attached.find(_content(tx, chat_id), file_id):
        return file
    raise no_such_file()


@runs_on_loop
def _file_ids(tx: Tx, claim: Claim) -> set[str]:
    return {file_id for file_id, _ in attached.of_turn(_content(tx, claim.chat.id), claim.turn)}


def _attach(tx: Tx, claim: Claim, file_id: str) -> None:
    chat = _content(tx, claim.chat.id, lock=True)
    attempts.check(tx, claim)
    attached.attach(chat, claim.turn, [file_id], of_tools=True)
