"""One chat, as one caller sees it."""

import asyncio
import json
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from msgspec.structs import replace

from turnkeep.client.deleting import delete_chat
from turnkeep.client.files import Attachment, FileStream, download
from turnkeep.client.new_turns import TurnOptions, send_message, send_turn, turn_fields
from turnkeep.client.sender import Sender, Sent, new_id
from turnkeep.client.turn import Turn
from turnkeep.core import commands, cursors, limits
from turnkeep.core.commands import IfBusy, MarkKind, Outcome, link_id
from turnkeep.core.parts import File
from turnkeep.core.privacy import Receipt
from turnkeep.core.refusals import Invalid
from turnkeep.core.views import ChatFacts, ChatPage, Link, LogEntry, Page, Pin, ReadNotice, Shared
from turnkeep.services.chats import reading, sharing, state
from turnkeep.services.chats.reading import Reader
from turnkeep.services.turns import tool_log

_EXPORT_PAGE = 25


def as_text(what: str, value: str | Mapping[str, Any]) -> str:
    try:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, Mapping) else value
    except (TypeError, ValueError, RecursionError):
        raise Invalid(f"The {what} must be text, or an object that JSON can hold.") from None


class Chat:
    def __init__(self, sender: Sender, chat_id: str, link: str | None = None) -> None:
        self._sender, self._store = sender, sender.backend.store
        self.id = limits.chat_id(chat_id)
        self._link = limits.optional_name("link", link)

    def __repr__(self) -> str:
        return f"Chat(id={self.id!r})"

    def _reader(self, reason: str | None = None) -> Reader:
        return Reader(self._sender.actor, self.id, limits.reason(reason), self._link)

    def turn(self, turn_id: str, *, reason: str | None = None) -> Turn:
        return Turn(self._sender, self._reader(reason), turn_id)

    async def send(
        self,
        message: str = "",
        *,
        files: Sequence[Attachment] = (),
        after: str | None = None,
        agent: str | None = None,
        if_busy: IfBusy = "refuse",
        data_subject: str | None = None,
        **options: Unpack[TurnOptions],
    ) -> Turn:
        """Returns once the turn is admitted. With `after`, only if that is still the latest turn.

        If the waiting turn has put a question to the caller, the message answers it, and that turn is returned.
        """
        fields = turn_fields(options, after=after, agent=agent, if_busy=if_busy, data_subject=data_subject)
        awaited = not self._sender.signals  # whoever signals may never come back for the answer
        return await send_message(
            self._sender, commands.SendTurn, self.id, message, files, reads_answer=awaited, **fields
        )

    async def fork(
        self,
        message: str = "",
        *,
        files: Sequence[Attachment] = (),
        after: str | None = None,
        agent: str | None = None,
        **options: Unpack[TurnOptions],
    ) -> Turn:
        """Continue from an ended turn, by default the latest, as a new chat of one's own."""
        fields = turn_fields(options, fork=commands.ForkPoint(self.id, after), agent=agent, opens=True)
        return await send_message(self._sender, commands.SendTurn, new_id(), message, files, **fields)

    async def retry(
        self, turn: str | None = None, *, if_busy: IfBusy = "refuse", **options: Unpack[TurnOptions]
    ) -> Turn:
        """Run a failed turn, by default the latest, again as the next turn. It goes on from the finished steps.

        Without a `context`, whoever sent the failed turn gets that turn's again.
        """
        fields = turn_fields(options, turn=turn or (await self.facts()).latest_turn, if_busy=if_busy)
        return await send_turn(self._sender, commands.Retry, self.id, **fields)

    async def regenerate(
        self, turn: str | None = None, *, if_busy: IfBusy = "refuse", **options: Unpack[TurnOptions]
    ) -> Turn:
        """Answer a turn's message afresh, by default the latest's, as a new version that takes the turn's place."""
        fields = turn_fields(options, turn=(await self.facts()).latest_turn if turn is None else turn, if_busy=if_busy)
        return await send_turn(self._sender, commands.Regenerate, self.id, **fields)

    async def edit(
        self,
        turn: str,
        message: str = "",
        *,
        files: Sequence[Attachment] | None = None,
        if_busy: IfBusy = "refuse",
        **options: Unpack[TurnOptions],
    ) -> Turn:
        """Send another message in place of one's own, as a new version of that turn. By default it keeps the files."""
        fields = turn_fields(options, turn=turn, if_busy=if_busy)
        if files is None:
            return await send_turn(self._sender, commands.Edit, self.id, text=message, **fields)
        return await send_message(self._sender, commands.Edit, self.id, message, files, **fields)

    async def switch(self, turn: str) -> Sent:
        """Make that version, and what last followed it, the chat again."""
        return await self._sender.send(commands.Switch, self.id, turn=turn)

    async def stop(self) -> Sent:
        return await self._sender.send(commands.Stop, self.id)

    async def send_event(self, name: str, payload: str | Mapping[str, Any] = "") -> Sent:
        return await self._sender.send(commands.SendEvent, self.id, name=name, payload=as_text("payload", payload))

    async def outcome(self, command_id: str) -> Outcome:
        """What came of a command that this caller sent as a signal."""
        return await Sent(self._sender, self.id, limits.name("command ID", command_id)).outcome()

    async def facts(self) -> ChatFacts:
        return await self._store.read(reading.facts, self._reader())

    async def read(self, *, reason: str | None = None, limit: int = 50, cursor: str | None = None) -> ChatPage:
        reader, limit = self._reader(reason), limits.page_size(limit)
        cursors.decode(cursor, cursors.Whole)  # a read that will be refused leaves no audit record
        await self._store.write(reading.authorize, reader, "chat")
        return await self._store.read(reading.page, reader, limit, cursor)

    async def state(self, *, reason: str | None = None) -> Any:
        """The agent's `state=` as JSON data, as the last turn that ended left it. None if there is none."""
        return await self._store.write(state.read, self._reader(reason), self._sender.backend.settings.task_queue)

    async def file(self, file_id: str, *, reason: str | None = None) -> File:
        """A file of a message, a tool's result or an answer, whole in memory."""
        stream = await self.open_file(file_id, reason=reason)
        return File(b"".join([piece async for piece in stream]), str(stream.media_type), stream.name)

    async def open_file(self, file_id: str, *, reason: str | None = None) -> FileStream:
        """The same file, to be read once, a piece at a time."""
        return await download(self._store, self._reader(reason), file_id)

    async def reads(self, *, limit: int = 50, cursor: str | None = None) -> Page[ReadNotice]:
        """For the owner: who read this chat with a reason, newest first."""
        return await self._store.read(reading.notices, self._reader(), limit, cursor)

    async def log(
        self, *, turn: str | None = None, reason: str | None = None, limit: int = 50, cursor: str | None = None
    ) -> Page[LogEntry]:
        """The execution log, oldest first."""
        turn, limit = limits.optional_name("turn ID", turn), limits.page_size(limit)
        cursors.decode(cursor, cursors.Whole)
        read = await self._store.write(
            tool_log.authorize, self._sender.actor, self.id, limits.reason(reason), self._link
        )
        return await self._store.read(tool_log.page, read, turn, limit, cursor)

    async def export(
        self, format: Literal["markdown", "json"] = "markdown", *, through: str | None = None, reason: str | None = None
    ) -> str:
        """The chat, or the chat up to and with one turn."""
        from turnkeep.core import export

        write = (
            export.as_json if limits.choice("format", format, ("markdown", "json")) == "json" else export.as_markdown
        )
        reader, last = self._reader(reason), None
        if through is None:
            await self._store.write(reading.authorize, reader, "export")
        else:
            last = await self._store.write(reading.authorize_turn, reader, "export", limits.name("turn ID", through))
        pages = [await self._store.read(reading.page, reader, _EXPORT_PAGE, None, last)]
        while pages[-1].cursor:
            pages.append(await self._store.read(reading.page, reader, _EXPORT_PAGE, pages[-1].cursor))
        turns = [turn for page in reversed(pages) for turn in page.turns]
        entries = await self._store.read(tool_log.of_turns, reader.actor, self.id, {turn.id for turn in turns})
        pins = [pin for pin in pages[0].pins if turns and pin.id <= turns[-1].number]
        return await asyncio.to_thread(write, replace(pages[0], turns=turns, pins=pins), entries)

    async def pins(self) -> list[Pin]:
        """The facts that were pinned with `pin:`."""
        return await self._store.write(reading.list_pins, self._reader())

    async def remove_pin(self, pin_id: int) -> Sent:
        return await self._sender.send(commands.RemovePin, self.id, pin=pin_id)

    async def rename(self, title: str) -> Sent:
        return await self._sender.send(commands.Rename, self.id, title=title)

    async def share(self, *, person: str | None = None, team: str | None = None) -> Sent:
        return await self._sender.send(commands.Share, self.id, person=person, team=team)

    async def create_link(self) -> Link:
        """A secret with which any member who has the content permission can read: `chat(id, link=secret)`."""
        secret = "tkl_" + secrets.token_urlsafe(24)
        sent = await self._sender.send(commands.Share, self.id, link=link_id(secret))
        (await sent.outcome()).raise_if_refused()
        return Link(link_id(secret), secret)

    async def unshare(self, *, person: str | None = None, team: str | None = None, link: str | None = None) -> Sent:
        """`link` is a link's ID, or its secret."""
        link = link_id(link) if isinstance(link, str) and link.strip().startswith("tkl_") else link
        return await self._sender.send(commands.Unshare, self.id, person=person, team=team, link=link)

    async def shares(self) -> list[Shared]:
        return await self._store.read(sharing.shares_of, self._sender.actor, self.id)

    async def mark(self, mark: MarkKind) -> Sent:
        return await self._sender.send(commands.Mark, self.id, mark=mark)

    async def pin(self) -> Sent:
        return await self.mark("pin")

    async def unpin(self) -> Sent:
        return await self.mark("unpin")

    async def archive(self) -> Sent:
        return await self.mark("archive")

    async def unarchive(self) -> Sent:
        return await self.mark("unarchive")

    async def mark_read(self) -> Sent:
        return await self.mark("read")

    async def remove(self) -> Sent:
        """Hide the chat from this person's list. Nothing is erased."""
        return await self.mark("remove")

    async def restore(self) -> Sent:
        """Put a removed chat back on this person's list, with the marks that it had."""
        return await self.mark("restore")

    async def delete(self) -> Receipt:
        """Erase the chat for everyone, and what forks copied from it. It cannot be undone."""
        return await delete_chat(self._sender, self.id)
