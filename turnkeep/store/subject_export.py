"""All that is held about one data subject, a page at a time. Every page checks the caller and the chat afresh."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import exists, select, tuple_

from turnkeep.core import access, cursors
from turnkeep.core.commands import Actor
from turnkeep.core.privacy import Exported
from turnkeep.core.refusals import Corrupt, ReasonRequired
from turnkeep.core.stream import text_of
from turnkeep.core.views import Page, moment
from turnkeep.store import audit, holds, inbox, leftovers, log, pins, reading, requests, stream, tables, turns
from turnkeep.store.records import TurnRow, turn_field
from turnkeep.store.standing import Standing, stand
from turnkeep.store.tables import chats, summaries
from turnkeep.store.transaction import Tx

_PAGE_ROWS = 20  # a turn or a log entry may be megabytes
_HAS_SIGNAL = exists().where(tables.inbox.c.chat_id == chats.c.id)

Section = Callable[[Tx, Standing, str, str | None], Page[Exported]]


def begin(tx: Tx, actor: Actor, name: str, reason: str | None) -> str:
    """Returns the subject's ID."""
    by = stand(tx, actor).require(access.EXPORT_SUBJECT)
    if not reason:
        raise ReasonRequired("To export a data subject, give a reason: it is recorded.")
    subject = holds.subject_named(tx, by, name)
    audit.record(tx, by, "subject.exported", reason=reason, subject_id=subject.id, target=subject.id)
    return subject.id


def chats_after(tx: Tx, subject_id: str, after: str) -> list[str]:
    is_kept = chats.c.status.in_(("live", "expired")) | ((chats.c.status == "reserved") & _HAS_SIGNAL)
    about = select(chats.c.id).where(chats.c.subject_id == subject_id, is_kept)
    return [row[0] for row in leftovers.batch_after(tx, about, after)]


def _admitted(tx: Tx, actor: Actor, chat_id: str) -> Standing | None:
    """None once no turn, log entry or signal of the chat may be read."""
    by = stand(tx, actor, chat_id).require(access.EXPORT_SUBJECT)
    if by.found is None or by.found.status == "erased":
        return None
    if by.is_live or by.found.status == "reserved":
        return by
    return by if by.found.last_turn_at >= log.oldest_entry(tx, by, chat_id) else None


def authorize(tx: Tx, actor: Actor, chat_id: str, reason: str | None) -> None:
    if by := _admitted(tx, actor, chat_id):
        audit.record_read(tx, by, "subject export", reason, private=not by.tie.owner)


def page(tx: Tx, actor: Actor, chat_id: str, section: Section, cursor: str | None) -> Page[Exported]:
    by = _admitted(tx, actor, chat_id)
    return section(tx, by, chat_id, cursor) if by else Page([])


def _heading(tx: Tx, by: Standing, chat_id: str, _: str | None) -> Page[Exported]:
    chat = by.found or by.chat
    title = reading.opened(tx.key(chat_id), chat.title, "title") if by.is_live and chat.title_at >= by.oldest else None
    facts = {"agent": chat.agent, "owner": chat.owner, "title": title, "created_at": moment(chat.created_at)}
    pinned = [Exported("pin", chat_id, pin) for pin in pins.of_chat(tx, chat_id, by.oldest)]
    return Page([Exported("chat", chat_id, facts | {"expired": chat.turns > 0 and not by.is_live}), *pinned])


def _numbered(tx: Tx, query: Any, number: Any, cursor: str | None) -> Page[Any]:
    rows = tx.all(query.where(number > (cursors.decode(cursor, cursors.Whole) or 0)).order_by(number).limit(_PAGE_ROWS))
    return Page(list(rows), cursors.encode(rows[-1][1]) if len(rows) == _PAGE_ROWS else None)


def _turns(tx: Tx, by: Standing, chat_id: str, cursor: str | None) -> Page[Exported]:
    columns = tables.turns.c
    query = select(tables.turns).where(columns.chat_id == chat_id, columns.created_at >= by.oldest)
    found, records = _numbered(tx, query, columns.number, cursor), []
    for row in found.rows:
        turn = turns.result(tx.key(chat_id), TurnRow(*row), by.caller)
        if turn.answer is None:  # what a running or failed turn has streamed is held too
            with suppress(Corrupt):
                turn = replace(turn, answer=text_of(stream.events(tx, chat_id, turn.number)) or None)
        records.append(Exported("turn", chat_id, turn))
        for request in requests.of_turn(tx, chat_id, turn.number):
            shown: dict[str, Any] = {"turn_id": turn.id, "kind": request.kind, "name": request.name}
            for field in ("details", "reply"):
                with suppress(Corrupt):  # or not there
                    shown[field] = msgspec.json.decode(request.open(tx, field))
            records.append(Exported("request", chat_id, shown))
    return Page(records, found.cursor)


def _steps(tx: Tx, by: Standing, chat_id: str, cursor: str | None) -> Page[Exported]:
    journal, turn = tables.journal.c, tables.turns.c
    order = journal.number, journal.key
    query = select(*order, journal.step, turn.id).where(
        journal.chat_id == chat_id, turn.chat_id == chat_id, turn.number == journal.number, turn.created_at >= by.oldest
    )
    after = cursors.decode(cursor, tuple[cursors.Whole, str]) or (0, "")
    rows, records = tx.all(query.where(tuple_(*order) > after).order_by(*order).limit(_PAGE_ROWS)), []
    for number, name, sealed, turn_id in rows:
        with suppress(Corrupt):
            step = stream.open_step(tx.key(chat_id), number, name, sealed)
            shown = {"turn_id": turn_id, "key": name, "value": step.value.decode(errors="replace"), "said": step.said}
            records.append(Exported("step", chat_id, shown))
    return Page(records, cursors.encode(tuple(rows[-1][:2])) if len(rows) == _PAGE_ROWS else None)


def _signals(tx: Tx, by: Standing, chat_id: str, cursor: str | None) -> Page[Exported]:
    rows = inbox.oldest(tx, chat_id, cursors.decode(cursor, cursors.Whole) or 0)
    records = [Exported("signal", chat_id, msgspec.json.decode(sent)) for _, _, sent in rows if sent]
    return Page(records, cursors.encode(rows[-1][0]) if len(rows) == inbox.BATCH_ROWS else None)


def _summaries(tx: Tx, by: Standing, chat_id: str, cursor: str | None) -> Page[Exported]:
    query = select(summaries).where(summaries.c.chat_id == chat_id, summaries.c.oldest_at >= by.oldest)
    found = _numbered(tx, query, summaries.c.through, cursor)
    texts = {row[1]: reading.opened(tx.key(chat_id), row[-1], turn_field(row[1], "summary")) for row in found.rows}
    return Page([Exported("summary", chat_id, {"through": n, "text": text}) for n, text in texts.items()], found.cursor)


def _log(tx: Tx, by: Standing, chat_id: str, cursor: str | None) -> Page[Exported]:
    found = log.page(tx, chat_id, log.oldest_entry(tx, by, chat_id), by.caller, None, _PAGE_ROWS, cursor)
    return Page([Exported("log", chat_id, entry) for entry in found.rows], found.cursor)


def _reads(tx: Tx, by: Standing, chat_id: str, cursor: str | None) -> Page[Exported]:
    wanted = [tables.audit.c.chat_id == chat_id, tables.audit.c.event == audit.PRIVATE_VIEW]
    found = audit.newest(tx, by, wanted, _PAGE_ROWS, cursor)
    return Page([Exported("audit", chat_id, record) for record in found.rows], found.cursor)


SECTIONS: tuple[Section, ...] = _heading, _signals, _turns, _steps, _summaries, _log, _reads
"""Signals come before turns, so that one which is admitted meanwhile is not missed."""
