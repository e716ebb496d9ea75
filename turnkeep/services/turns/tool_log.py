"""The tool log: each tool call, title request and summary request. It has a retention period of its own."""

from collections.abc import Container, Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select

from turnkeep.codecs.envelope import Key
from turnkeep.core import access, guests, limits
from turnkeep.core.access import Caller
from turnkeep.core.commands import Actor
from turnkeep.core.journal import Call
from turnkeep.core.records import TurnRow
from turnkeep.core.refusals import Corrupt, Forbidden, no_such_chat, no_such_turn, refuse
from turnkeep.core.retention import Retention
from turnkeep.core.views import LogEntry, Page, moment
from turnkeep.services.access import audit
from turnkeep.services.access.context import load_access
from turnkeep.services.turns import lookup
from turnkeep.store import paging
from turnkeep.store.content import ChatContent, kept, seal, unseal
from turnkeep.store.tables import log, turns
from turnkeep.store.transaction import Row, Tx

_call = msgspec.json.Decoder(Call)
_ITS_TURN = turns.c.chat_id == log.c.chat_id, turns.c.number == log.c.number
_ENTRIES = kept(log).add_columns(select(turns.c.shown_tools).where(*_ITS_TURN).scalar_subquery().label("shown_tools"))


class Authorized(Struct, frozen=True):
    """A read of a chat's log that has been checked and audited."""

    chat_id: str
    caller: Caller
    retention: Retention


def write(tx: Tx, turn: TurnRow, calls: Iterable[Call]) -> None:
    rows = []
    for call in calls:
        place = {"chat_id": turn.chat_id, "number": turn.number, "key": call.key}
        facts = {"tenant_id": turn.tenant_id, "turn_id": turn.id, "turn_at": turn.created_at, "at": tx.now}
        rows.append(
            place | facts | {"call": seal(tx.key(turn.chat_id), log.c.call, msgspec.json.encode(call), **place)}
        )
    tx.put(log, rows, unique=("chat_id", "number", "key"), replace=("call",))


def authorize(tx: Tx, actor: Actor, chat_id: str, reason: str | None, link: str | None) -> Authorized:
    """Entries that have outlived their turns are nobody's chat any more: they are read only with a reason."""
    context = load_access(tx, actor, chat_id, link=link)
    if context.found is None or context.found.status in ("reserved", "erased"):
        raise no_such_chat()
    retention, as_stranger = context.retention, replace(context, relation=access.UNRELATED).refusal(access.READ, reason)
    if context.is_live:
        context.require(access.READ, reason)
    elif not retention.keeps_log_of(context.found):
        raise no_such_chat()
    elif isinstance(as_stranger, Forbidden) and not context.caller.unmapped:
        raise Forbidden("This chat has expired, so its log is read only with a reason. Ask an operator.")
    else:
        refuse(as_stranger)
    has_outlived = retention.log_outlives_turns or not context.is_live
    audit.record_read(tx, context, "log", reason, private=has_outlived and as_stranger is None)
    return Authorized(chat_id, context.caller, retention.without_outliving_log() if as_stranger else retention)


def page(tx: Tx, read: Authorized, turn_id: str | None, limit: int, cursor: str | None) -> Page[LogEntry]:
    chat = ChatContent(tx, read.chat_id, read.retention)
    query = _ENTRIES.where(log.c.turn_id == turn_id) if turn_id else _ENTRIES
    found = paging.page(
        chat, query, [log.c.id], limit, cursor, lambda row: entry(chat.key, row, read.caller, row.shown_tools)
    )
    if turn_id and not (found.rows or cursor or lookup.find(chat, turn_id)):
        raise no_such_turn()
    return found


def of_turns(tx: Tx, actor: Actor, chat_id: str, turn_ids: Container[str]) -> list[LogEntry]:
    """For a chat's export, whose access is settled."""
    context = load_access(tx, actor, chat_id)
    read = Authorized(chat_id, context.caller, context.retention)
    pages = [page(tx, read, None, limits.PAGE_ROWS, None)]
    while pages[-1].cursor:
        pages.append(page(tx, read, None, limits.PAGE_ROWS, pages[-1].cursor))
    return [each for found in pages for each in found.rows if each.turn_id in turn_ids]


def entry(key: Key, row: Row, caller: Caller, shown_tools: str | None = None) -> LogEntry:
    try:
        call = _call.decode(unseal(key, log.c.call, row.call, number=row.number, key=row.key))
    except Corrupt:
        call = Call(row.key, "tool", "(corrupt in storage)", failed=True)
    fields = {field: getattr(call, field) for field in ("kind", "name", "arguments", "result", "failed", "seconds")}
    if call.failed and call.result is not None and not caller.sees_exceptions:
        fields["result"] = "The call failed. An operator or an admin can read why."
    if not guests.sees_tool(caller, shown_tools if call.kind == "tool" else None, call.name):
        fields |= {"arguments": "", "result": call.result and ""}
    return LogEntry(turn_id=row.turn_id, at=moment(row.at), **fields)
