"""An attempt's files: loading those that its model is given, and storing those that it made."""

import logging
from collections.abc import Sequence
from functools import partial

from turnkeep.activities.recorder import persistently
from turnkeep.agents.files import wanted_files
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.files import for_model, no_such_file, of_message
from turnkeep.core.parts import File, FilePart, files_in
from turnkeep.core.refusals import Corrupt, Misconfigured, NotFound
from turnkeep.core.window import Window
from turnkeep.services.access.context import load_chat
from turnkeep.services.files import attached, blobs, uploads
from turnkeep.services.files.blobs import StoredFile
from turnkeep.services.turns.attempts import Claim
from turnkeep.store.content import ChatContent
from turnkeep.store.database import Store
from turnkeep.store.transaction import Tx, runs_on_loop

logger = logging.getLogger("turnkeep")


class TurnFiles:
    def __init__(self, store: Store, claim: Claim) -> None:
        self._store, self._chat_id = store, claim.chat.id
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

    async def save(self, ending: Ending) -> Failure | None:
        """They become the turn's in the transaction that ends it."""
        try:
            for file_id in {part.id for part in files_in(ending.parts)} & ending.files.keys():
                file = ending.files[file_id]
                await persistently(partial(uploads.store_file, self._store, self._chat_id, file, file_id))
        except (Misconfigured, NotFound) as error:
            return _out_of_reach(error)
        return None


def _out_of_reach(error: Exception) -> Failure:
    return Failure(
        "files_unavailable", "The worker cannot use the store of files. An operator can see why.", str(error)
    )


@runs_on_loop
def _find(tx: Tx, chat_id: str, file_id: str) -> StoredFile:
    stored = load_chat(tx, chat_id)
    if file := stored and attached.find(ChatContent(tx, chat_id, stored.retention), file_id):
        return file
    raise no_such_file()
