"""The execution log: each tool call, title request and summary request. It has a retention period of its own."""

from collections.abc import Container, Iterable

import msgspec
from sqlalchemy import select

from turnkeep.core import access, cursors, limits
from turnkeep.core.access import Caller
from turnkeep.core.commands import Actor
from turnkeep.core.journal import Call
from turnkeep.core.refusals import Corrupt, Forbidden, Refused, no_such_chat, no_such_turn, refuse
from turnkeep.core.views import LogEntry, Page, moment
from turnkeep.store import audit, turns
from turnkeep.store.records import TurnRow, turn_field
from turnkeep.store.standing import Standing, oldest_kept, stand
from turnkeep.store.tables import log
from turnkeep.store.transaction import Row, Tx

_call = msgspec.json.Decoder(Call)


def write(tx: Tx, turn: TurnRow, calls: Iterable[Call]) -> None:
    key = tx.key(turn.chat_id)
    where = {"tenant_id": turn.tenant_id, "chat_id": turn.chat_id, "number": turn.number, "turn_id": turn.id}
    rows = [
        where
        | {"key": call.key, "turn_at": turn.created_at, "at": tx.now}
        | {"call": key.seal(msgspec.json.encode(call), turn_field(turn.number, f"call/{call.key}"))}
        for call in calls
    ]
    tx.put(log, rows, unique=("chat_id", "number", "key"), replace=("call",))


def oldest_entry(tx: Tx, by: Standing, chat_id: str) -> int:
    return oldest_kept(tx, by.tenant.log_retention or by.tenant.retention, chat_id)


def authorize(tx: Tx, actor: Actor, chat_id: str, reason: str | None, link: str | None) -> tuple[int, Caller]:
    """Check and audit a read of the log, and return the time from which it may be read, and by whom.

    Entries that have outlived their turns are nobody's chat any more: they are read with a reason.
    """
    by = stand(tx, actor, chat_id, link=link)
    if by.found is None or by.found.status in ("reserved", "erased"):
        raise no_such_chat()
    oldest = oldest_entry(tx, by, chat_id)
    as_stranger: Refused | None = msgspec.structs.replace(by, tie=access.NO_TIE).refusal(access.READ, reason)
    if by.is_live:
        by.require(access.READ, reason)
    elif by.found.last_turn_at < oldest:
        raise no_such_chat()
    elif isinstance(as_stranger, Forbidden) and not by.caller.unmapped:
        raise Forbidden("This chat has expired, so its log is read only with a reason. Ask an operator.")
    else:
        refuse(as_stranger)
    outlived = oldest < by.oldest or not by.is_live
    audit.record_read(tx, by, "log", reason, private=outlived and as_stranger is None)
    return oldest if as_stranger is None else max(oldest, by.oldest), by.caller


def page(
    tx: Tx, chat_id: str, oldest: int, caller: Caller, turn_id: str | None, limit: int, cursor: str | None
) -> Page[LogEntry]:
    after: int = cursors.decode(cursor, cursors.Whole) or 0
    columns = log.c.id, log.c.number, log.c.key, log.c.turn_id, log.c.at, log.c.call
    query = select(*columns).where(log.c.chat_id == chat_id, log.c.id > after, log.c.turn_at >= oldest)
    query = query.where(log.c.turn_id == turn_id) if turn_id else query
    rows = tx.all(query.order_by(log.c.id).limit(limits.page_size(limit) + 1))
    if turn_id and not (rows or after or turns.find(tx, chat_id, turn_id)):
        raise no_such_turn()
    following = cursors.encode(rows[limit - 1][0]) if len(rows) > limit else None
    return Page([_entry(tx, chat_id, row, caller) for row in rows[:limit]], following)


def of_turns(tx: Tx, actor: Actor, chat_id: str, turn_ids: Container[str]) -> list[LogEntry]:
    """For an export, whose access is settled."""
    by = stand(tx, actor)
    oldest = oldest_entry(tx, by, chat_id)
    pages = [page(tx, chat_id, oldest, by.caller, None, limits.PAGE_ROWS, None)]
    while pages[-1].cursor:
        pages.append(page(tx, chat_id, oldest, by.caller, None, limits.PAGE_ROWS, pages[-1].cursor))
    return [entry for each in pages for entry in each.rows if entry.turn_id in turn_ids]


def _entry(tx: Tx, chat_id: str, row: Row, caller: Caller) -> LogEntry:
    _, number, name, turn_id, at, sealed = row
    try:
        call = _call.decode(tx.key(chat_id).open(sealed, turn_field(number, f"call/{name}")))
    except Corrupt:
        call = Call(name, "tool", "(corrupt in storage)", failed=True)
    fields = {field: getattr(call, field) for field in ("kind", "name", "arguments", "result", "failed", "seconds")}
    if call.failed and call.result is not None and not caller.sees_exceptions:
        fields["result"] = "The call failed. An operator or an admin can read why."
    return LogEntry(turn_id=turn_id, at=moment(at), **fields)
