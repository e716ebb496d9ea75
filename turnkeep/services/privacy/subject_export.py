"""All that is held about one data subject, a page at a time. Every page checks the caller and the chat afresh."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Table, exists, select

from turnkeep.core import access
from turnkeep.core.access import Caller
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.parts import FilePart
from turnkeep.core.privacy import Exported
from turnkeep.core.records import TurnRow
from turnkeep.core.refusals import Corrupt, ReasonRequired
from turnkeep.core.stream import text_of
from turnkeep.core.views import Page, Pin, moment
from turnkeep.services.access import audit
from turnkeep.services.access.context import load_access
from turnkeep.services.chats import ratings
from turnkeep.services.files import attached, uploads
from turnkeep.services.files.blobs import StoredFile
from turnkeep.services.privacy import holds
from turnkeep.services.turns import history, lookup, stream, tool_log
from turnkeep.store import paging, tables
from turnkeep.store.content import ChatContent, kept, sealed_columns, text_or_none
from turnkeep.store.tables import OF_CHATS, chats
from turnkeep.store.transaction import Row, Tx

_PAGE_ROWS = 20  # a turn or a log entry may be megabytes
_HAS_SIGNAL = exists().where(tables.inbox.c.chat_id == chats.c.id)
_ONLY: dict[Table, list[ColumnElement[bool]]] = {
    tables.files: [attached.IS_KEPT],
    tables.uploads: [tables.uploads.c.details.is_not(None)],
}

Section = Callable[[ChatContent, AccessContext, str | None], Page[Exported]]


def begin(tx: Tx, actor: Actor, name: str, reason: str | None) -> str:
    """Returns the subject's ID."""
    context = load_access(tx, actor).require(access.EXPORT_SUBJECT)
    if not reason:
        raise ReasonRequired("To export a data subject, give a reason: it is recorded.")
    subject = holds.subject_named(tx, context, name)
    audit.record(tx, context, "subject.exported", reason=reason, subject_id=subject.id, target=subject.id)
    return subject.id


def chats_after(tx: Tx, subject_id: str, after: str) -> list[str]:
    is_kept = chats.c.status.in_(("live", "expired")) | ((chats.c.status == "reserved") & _HAS_SIGNAL)
    about = select(chats.c.id).where(chats.c.subject_id == subject_id, is_kept)
    return [row.id for row in paging.batch_after(tx, about, after)]


def _readable(tx: Tx, actor: Actor, chat_id: str) -> AccessContext | None:
    """None once no turn, log entry or signal of the chat may be read."""
    context = load_access(tx, actor, chat_id).require(access.EXPORT_SUBJECT)
    if context.found is None or context.found.status == "erased":
        return None
    return context if context.takes_commands or context.retention.keeps_log_of(context.found) else None


def authorize(tx: Tx, actor: Actor, chat_id: str, reason: str | None) -> None:
    if context := _readable(tx, actor, chat_id):
        audit.record_read(tx, context, "subject export", reason, private=not context.relation.owner)


def page(tx: Tx, actor: Actor, chat_id: str, section: Section, cursor: str | None) -> Page[Exported]:
    context = _readable(tx, actor, chat_id)
    return section(ChatContent(tx, chat_id, context.retention), context, cursor) if context else Page([])


def file(tx: Tx, actor: Actor, chat_id: str, part: FilePart) -> StoredFile | None:
    """For the bytes of a file that a page has listed."""
    if (context := _readable(tx, actor, chat_id)) is None:
        return None
    content = ChatContent(tx, chat_id, context.retention)
    upload = content.one(kept(tables.uploads).where(tables.uploads.c.id == part.id, *_ONLY[tables.uploads]))
    return uploads.opened(tx, upload) if upload else attached.find(content, part.id)


def _file_in(content: ChatContent, table: Table, row: Row) -> StoredFile:
    return attached.opened(content, row) if table is tables.files else uploads.opened(content.tx, row)


def _heading(content: ChatContent, context: AccessContext, _: str | None) -> Page[Exported]:
    chat = context.found or context.chat
    title = text_or_none(content.key, chats.c.title, context.retention.title(chat)) if context.is_live else None
    facts = {"agent": chat.agent, "owner": chat.owner, "title": title, "created_at": moment(chat.created_at)}
    return Page([Exported("chat", chat.id, facts | {"expired": chat.turns > 0 and not context.is_live})])


def _reads(content: ChatContent, context: AccessContext, cursor: str | None) -> Page[Exported]:
    wanted = [tables.audit.c.event == audit.PRIVATE_VIEW]
    found = audit.newest(content.tx, context, wanted, _PAGE_ROWS, cursor, content.chat_id)
    return Page([Exported("audit", content.chat_id, record) for record in found.rows], found.cursor)


def _rows(table: Table, content: ChatContent, context: AccessContext, cursor: str | None) -> Page[Exported]:
    def exported(row: Row) -> Exported:
        kind: Any = OF_CHATS[table].exported_as
        return Exported(kind, content.chat_id, _shown(content, table, row, context.caller))

    query = kept(table).where(*_ONLY.get(table, ()))
    return paging.page(content, query, list(table.primary_key), _PAGE_ROWS, cursor, exported)


def _states(content: ChatContent, _: AccessContext, cursor: str | None) -> Page[Exported]:
    def exported(row: Row) -> Exported:
        states = None
        with suppress(Corrupt):
            memory = history.memory_of(content, row.number)
            states = {state.type: msgspec.json.decode(state.json) for state in memory.states}
        return Exported("state", content.chat_id, {"turn_id": row.id, "states": states})

    turns = tables.turns
    with_memory = kept(turns, turns.c.number, turns.c.id).where(turns.c.memory.is_not(None))
    return paging.page(content, with_memory, [turns.c.number], _PAGE_ROWS, cursor, exported)


def _shown(content: ChatContent, table: Table, row: Row, caller: Caller) -> Any:
    """A row as its record shows it. Unless its table has a form here, that is every column, opened."""
    values = {column.name: getattr(row, column.name) for column in table.c}
    if table is tables.turns:
        record = TurnRow(**{name: values[name] for name in TurnRow.__struct_fields__})
        [turn] = lookup.results(content, [record], caller)
        if turn.answer is None:  # what a running or failed turn has streamed is held too
            with suppress(Corrupt):
                turn = replace(turn, answer=text_of(stream.events(content.tx, row.chat_id, row.number)) or None)
        return turn
    if table in (tables.files, tables.uploads):
        with suppress(Corrupt):
            return replace(_file_in(content, table, row).part, opaque=None)
        return None
    if table is tables.ratings:
        return ratings.shown(content, row, caller)
    if table is tables.log:
        return tool_log.entry(content.key, row, caller)
    if table is tables.journal:
        with suppress(Corrupt):
            step = stream.opened_step(content.key, row)
            return {"turn": row.number, "key": row.key, "value": step.value.decode(errors="replace"), "said": step.said}
    texts = {each.name: text_or_none(content.key, each, values[each.name], **values) for each in sealed_columns(table)}
    if table is tables.requests:
        sent = {field: msgspec.json.decode(text) for field, text in texts.items() if text}
        return {"turn_id": row.turn_id, "kind": row.kind, "name": row.name, **sent}
    if table is tables.inbox:
        command = msgspec.json.decode(texts["command"] or "{}")
        return {name: value for name, value in command.items() if name != "context"} or None
    if table is tables.pins:
        return Pin(row.number, texts["fact"] or "", moment(row.created_at))
    if table is tables.summaries:
        return {"through": row.through, "text": texts["summary"]}
    return values | texts


# Signals and uploads come before turns, so that one which is admitted meanwhile is not missed.
_TABLES = sorted(
    (table for table in OF_CHATS if OF_CHATS[table].exported_as),
    key=lambda each: each not in (tables.inbox, tables.uploads),
)
SECTIONS: list[Section] = [_heading, *(partial(_rows, table) for table in _TABLES), _states, _reads]
