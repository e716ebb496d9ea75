"""The files of turns: those of a message, of its tools' results and of its answer."""

import uuid
from collections.abc import Sequence

from sqlalchemy import bindparam

from turnkeep.core import guests
from turnkeep.core.access import Caller
from turnkeep.core.access_context import AccessContext
from turnkeep.core.endings import Ending
from turnkeep.core.files import no_such_file
from turnkeep.core.parts import FilePart, files_in, for_reader
from turnkeep.core.records import TurnRow
from turnkeep.core.stored_parts import parts_of
from turnkeep.services.files import uploads
from turnkeep.services.files.blobs import StoredFile
from turnkeep.store import content, tables
from turnkeep.store.content import ChatContent, kept
from turnkeep.store.rows import TURN
from turnkeep.store.tables import blobs, files, turns
from turnkeep.store.transaction import Row, Tx

IS_KEPT = files.c.log_at.is_(None) | (files.c.log_at >= bindparam("oldest_log"))
"""Beside `kept`: the file of a tool's result ages with the tool log."""
_FIND = kept(files).where(files.c.file_id == bindparam("file"), IS_KEPT).limit(1)
_FIND_AND_KEEP = _FIND.with_for_update(read=True, of=files)
_ALL = kept(files).where(files.c.file_id.in_(bindparam("files", expanding=True)), IS_KEPT)
_OF_TURN = kept(files, files.c.file_id, files.c.log_at).where(files.c.number == bindparam("turn"))
_TURN = kept(turns, *TURN.columns).where(turns.c.number == bindparam("turn"))


def opened(chat: ChatContent, row: Row) -> StoredFile:
    return StoredFile.of(content.unseal(chat.key, files.c.details, row.details, id=row.id))


def find(chat: ChatContent, file_id: str) -> StoredFile | None:
    row = chat.one(_FIND, file=file_id)
    return opened(chat, row) if row else None


def find_for(chat: ChatContent, caller: Caller, file_id: str) -> StoredFile | None:
    return find_all_for(chat, caller, [file_id]).get(file_id) if caller.is_guest else find(chat, file_id)


def find_all_for(chat: ChatContent, caller: Caller, file_ids: Sequence[str]) -> dict[str, StoredFile]:
    """For a guest, a tool's file exists only if that tool is shown."""
    found = {}
    for row in chat.all(_ALL, files=file_ids):
        if row.file_id not in found and (not caller.is_guest or row.log_at is None or _is_shown(chat, caller, row)):
            found[row.file_id] = opened(chat, row)
    return found


def _is_shown(chat: ChatContent, guest: Caller, file: Row) -> bool:
    [turn] = (content.opened(chat.key, turns, TURN.of(row)) for row in chat.all(_TURN, turn=file.number))
    parts = guests.parts_for(guest, turn, for_reader(parts_of(turn, with_tools=True), sees_errors=False))
    return any(part.id == file.file_id for part in files_in(parts))


def named(chat: ChatContent, context: AccessContext, file_ids: Sequence[str]) -> dict[str, FilePart]:
    """What the IDs in a message refer to: its sender's uploads, or files that the chat has already."""
    own = uploads.of_caller(chat.tx, context, file_ids)
    return {each: file.part for each in file_ids if (file := own.get(each) or find_for(chat, context.caller, each))}


def attach(chat: ChatContent, turn: TurnRow, file_ids: Sequence[str], *, of_tools: bool = False) -> None:
    """Give a turn uploads, or files that another turn of the chat has. They then go when the turn does."""
    tx = chat.tx
    uploaded = uploads.locked(tx, file_ids, tables.uploads.c.tenant_id == turn.tenant_id)
    for file_id in file_ids:
        if file := uploaded.get(file_id):
            tx.delete(tables.uploads, id=file_id)
        elif row := chat.one(_FIND_AND_KEEP, file=file_id):
            file = opened(chat, row)
        else:
            raise no_such_file()
        _insert(tx, turn, file, turn.created_at if of_tools else None)


def of_turn(chat: ChatContent, turn: TurnRow) -> set[tuple[str, bool]]:
    """The ID of each of its files, and whether that is a tool's."""
    return {(row.file_id, row.log_at is not None) for row in chat.all(_OF_TURN, turn=turn.number)}


def attach_made(chat: ChatContent, turn: TurnRow, ending: Ending) -> None:
    """The files that its tools and its model made, which the attempt has stored."""
    of_answer = {part.id for part in ending.parts if isinstance(part, FilePart)}
    made = {(part.id, part.id not in of_answer) for part in files_in(ending.parts) if part.id in ending.files}
    for file_id, is_of_tool in made and made - of_turn(chat, turn):
        attach(chat, turn, [file_id], of_tools=is_of_tool)


def _insert(tx: Tx, turn: TurnRow, file: StoredFile, log_at: int | None) -> None:
    row_id = str(uuid.uuid4())
    place = {"id": row_id, "tenant_id": turn.tenant_id, "chat_id": turn.chat_id, "number": turn.number}
    details = content.seal(tx.key(turn.chat_id), files.c.details, file.as_json(), id=row_id)
    tx.insert(files, **place, file_id=file.part.id, blob_id=file.blob.id, log_at=log_at, details=details)
    tx.update(blobs, {"holder_id": row_id}, id=file.blob.id)
