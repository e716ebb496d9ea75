"""A chat that its caller knows by a name of their own, and that may not have begun. Front-end protocols need it."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from turnkeep.client.chat import Chat
from turnkeep.client.files import Attachment
from turnkeep.client.new_turns import send_message
from turnkeep.client.sender import Sender
from turnkeep.client.turn import Turn
from turnkeep.core import commands, limits
from turnkeep.services.chats import naming
from turnkeep.services.files import reading
from turnkeep.services.turns import denials


class NamedChat(Chat):
    def __init__(self, sender: Sender, agent: str, named: naming.Named) -> None:
        super().__init__(sender, named.chat_id)
        self._agent, self._named = agent, named
        self.has_begun = named.is_live

    @classmethod
    async def find(cls, sender: Sender, agent: str, name: str) -> "NamedChat":
        agent, name = limits.name("agent's name", agent), limits.name("chat ID", name)
        return cls(sender, agent, await sender.backend.store.read(naming.find, sender.actor, agent, name))

    def turn_id(self, *names: str) -> str:
        """The same for the same names, and no other caller's or chat's."""
        return str(uuid.uuid5(self._named.namespace, repr(names)))

    async def usable_turn_id(self, *names: str) -> str:
        """As `turn_id`, but never that of a deleted turn."""
        turn_id = self.turn_id(*names)
        while await self._store.read(naming.is_used_up, self._reader(), turn_id):
            turn_id = self.turn_id(turn_id)
        return turn_id

    async def turn_that_asked(self, turn_id: str) -> str | None:
        return await self._store.read(naming.turn_that_asked, self._reader(), turn_id) if self.has_begun else None

    async def begin(
        self, message: str, *, files: Sequence[Attachment], turn_id: str, context: Mapping[str, Any] | None
    ) -> Turn:
        fields = {"opens": True, "agent": self._agent, "turn_id": turn_id, "context": context}
        turn = await send_message(self._sender, commands.SendTurn, self.id, message, files, **fields)
        self.has_begun = True
        return turn

    async def small_files(self, file_ids: Sequence[str]) -> dict[str, bytes]:
        """As `file` for each, in a few statements for all."""
        found = await reading.whole(self._store, self._reader(), file_ids) if file_ids else []
        return dict(zip(file_ids, found, strict=True))

    async def denials(self, turn_ids: Sequence[str]) -> list[denials.Denial]:
        return await self._store.read(denials.of_turns, self._reader(), turn_ids) if turn_ids else []
