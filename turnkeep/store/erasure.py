"""Erasing a data subject, a chat, or all that a person owns. One transaction destroys the keys; the rows follow."""

import uuid
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Table, delete, func, select, tuple_, update

from turnkeep.core import access, cursors, limits
from turnkeep.core.commands import Actor
from turnkeep.core.privacy import Receipt
from turnkeep.core.refusals import NotFound, OnHold, no_such_chat
from turnkeep.core.views import Page, moment
from turnkeep.store import audit, holds, leftovers, lifecycle, members, purging, subjects, tables
from turnkeep.store.records import SubjectRow, as_json
from turnkeep.store.standing import Standing, is_held, load_chat, no_such_member, stand
from turnkeep.store.tables import chats, erasures, pins, rotations, summaries, turn_ids, turns
from turnkeep.store.transaction import Row, Tx

_ERASED = ("keys", "turns", "titles", "pins", "summaries", "streams", "requests", "tool logs", "copies in forks")


def erase_subject(tx: Tx, actor: Actor, name: str) -> Receipt:
    by = holds.exclusively(tx, actor)
    subject = holds.subject_named(tx, by, name)
    subject = subjects.lock(tx, subject.id)
    receipt = _erase(tx, by, "subject", chats.c.subject_id == subject.id, subject)
    retiring = rotations.c.holder_id == subject.id
    own = [subject.key_id, *(key_id for (key_id,) in tx.all(select(rotations.c.old_key_id).where(retiring)))]
    records = select(tables.keys.c.id).where(tables.keys.c.parent_id.in_(own))  # several, if subjects were merged
    purging.destroy_keys(tx, [*own, subject.records_key_id, *(key_id for (key_id,) in tx.all(records))])
    tx.run(delete(rotations).where(retiring))
    tx.run(delete(tables.subjects).where(tables.subjects.c.id == subject.id))
    return receipt


def erase_chat(tx: Tx, actor: Actor, chat_id: str) -> Receipt:
    """Also one that is past retention: its tool log, or turns that no sweep has reached, may still be there."""
    by = holds.exclusively(tx, actor, chat_id)
    if by.found is None or by.found.status == "erased":
        raise no_such_chat()
    return _erase(tx, by, "chat", chats.c.id == chat_id)


def erase_owner(tx: Tx, actor: Actor, name: str, former: bool) -> Receipt:
    """Whoever has the name now. If nobody has, or with `former`, those who had it and were removed."""
    by = holds.exclusively(tx, actor)
    present = members.find(tx, by.tenant, "person", name)
    whose: ColumnElement[bool]
    if present and not former:
        whose = (chats.c.owner_id == present.id) | chats.c.owner_id.is_(None)  # a reservation has only the name
    elif _was_removed(tx, by, name):
        whose = chats.c.owner_id != present.id if present else chats.c.owner == name
    else:
        raise no_such_member("removed person" if former else "person", name)
    return _erase(tx, by, "owner", (chats.c.owner == name) & whose, owner=name)


def _was_removed(tx: Tx, by: Standing, name: str) -> bool:
    """Asked of the audit log. Asking the chats would tell a person who had none from one who had some."""
    log = tables.audit.c
    records = tx.all(select(log.details).where(log.tenant_id == by.tenant.id, log.event == "member.removed"))
    removed = (msgspec.json.decode(details) for (details,) in records)
    return any((each["kind"], each["name"]) == ("person", name) for each in removed)


def _erase(
    tx: Tx, by: Standing, scope: str, which: ColumnElement[bool], subject: SubjectRow | None = None, **named: str
) -> Receipt:
    erasure_id = str(uuid.uuid4())
    # Marking them locks them, and fixes which they are for the statements that follow.
    wanted = chats.c.tenant_id == by.tenant.id, chats.c.status != "erased", which
    tx.run(update(chats).where(*wanted).values(erasure_id=erasure_id))
    doomed = chats.c.erasure_id == erasure_id
    doomed_ids = select(chats.c.id).where(doomed).correlate(None)
    copied = turns.c.origin.in_(doomed_ids) & turns.c.chat_id.not_in(doomed_ids)
    forks = _lock_forks(tx, copied)
    touched = doomed, chats.c.id.in_(select(turns.c.chat_id).where(copied))
    if holds.any_on(tx, by.tenant.id, subject.id if subject else "") or any(
        tx.one(select(chats.c.id).where(these, is_held()).limit(1)) for these in touched
    ):
        raise OnHold("A legal hold covers something that this would erase, so nothing was. List the holds.")
    counts = {}
    if scope != "owner":
        counts = {
            "turns": _count(tx, turns, turns.c.chat_id.in_(doomed_ids)),
            "log_entries": _count(tx, tables.log, tables.log.c.chat_id.in_(doomed_ids)),
            "copies_in_forks": _count(tx, turns, copied),
        }
    _drop_copies(tx, forks, copied, turns.c.retry_chat_id.in_(doomed_ids) & (turns.c.ended_at.is_not(None)))
    _use_up_reserved_turn_ids(tx, by, doomed)
    purging.bury(tx, doomed)
    row = erasure_id, by.tenant.id, scope, tx.now, None, as_json(counts)
    tx.insert(erasures, **dict(zip(erasures.c.keys(), row, strict=True)))
    audit.record(tx, by, "erasure", id=erasure_id, scope=scope, **named)
    return _receipt(row)


def _count(tx: Tx, table: Table, which: ColumnElement[bool]) -> int:
    return int(tx.scalar(select(func.count()).select_from(table).where(which)))


def _lock_forks(tx: Tx, copied: ColumnElement[bool]) -> set[str]:
    """Until a fork is locked, another may be copying from it."""
    locked: set[str] = set()
    while new := {row[0] for row in tx.all(select(turns.c.chat_id).where(copied).distinct())} - locked:
        for fork_id in sorted(new):
            load_chat(tx, fork_id, lock=True)
        locked |= new
    return locked


def _drop_copies(tx: Tx, fork_ids: set[str], copied: ColumnElement[bool], retried: ColumnElement[bool]) -> None:
    """They are under keys that stay, so they cannot wait for the purge."""
    for fork_id in fork_ids:
        numbers = select(turns.c.number).where(turns.c.chat_id == fork_id, copied)
        tx.run(delete(pins).where(pins.c.chat_id == fork_id, pins.c.number.in_(numbers)))
        with_retries = select(turns.c.number).where(turns.c.chat_id == fork_id, copied | retried)
        for table in (tables.journal, tables.requests):
            tx.run(delete(table).where(table.c.chat_id == fork_id, table.c.number.in_(with_retries)))
        tx.run(delete(summaries).where(summaries.c.chat_id == fork_id))
        if found := load_chat(tx, fork_id):
            found[1].epoch += 1  # an attempt that was given the copies might yet store a summary of them
            lifecycle.save(tx, found[1], publish=False)
    tx.run(delete(turns).where(copied))


def _use_up_reserved_turn_ids(tx: Tx, by: Standing, doomed: ColumnElement[bool]) -> None:
    """A start that was sent and not yet admitted must not come back either."""
    unadmitted = select(chats.c.id, chats.c.opening).where(doomed, chats.c.status == "reserved")
    openings = [(chat_id, (opening or "").split("\n")) for chat_id, opening in tx.all(unadmitted)]
    used = [{"id": parts[1], "chat_id": chat_id} for chat_id, parts in openings if parts[0] == "turn"]
    tx.put(turn_ids, [{"tenant_id": by.tenant.id, **row} for row in used])


def unfinished(tx: Tx, after: str) -> Sequence[Row]:
    return leftovers.batch_after(tx, select(erasures.c.id).where(erasures.c.runs_gone_at.is_(None)), after)


def chats_left(tx: Tx, erasure_id: str, after: str) -> list[str]:
    """A batch of the erased chats that may still have runs in Temporal."""
    return [
        row[0] for row in leftovers.batch_after(tx, select(chats.c.id).where(chats.c.erasure_id == erasure_id), after)
    ]


def note_runs_gone(tx: Tx, chat_ids: Sequence[str]) -> None:
    tx.run(update(chats).where(chats.c.id.in_(chat_ids)).values(erasure_id=None))


def note_finished(tx: Tx, erasure_id: str) -> None:
    tx.run(
        update(erasures)
        .where(erasures.c.id == erasure_id, erasures.c.runs_gone_at.is_(None))
        .values(runs_gone_at=tx.now)
    )


def _of_tenant(tx: Tx, actor: Actor) -> Any:
    return select(erasures).where(erasures.c.tenant_id == stand(tx, actor).require(access.ADMINISTER).tenant.id)


def receipt(tx: Tx, actor: Actor, erasure_id: str) -> Receipt:
    if row := tx.one(_of_tenant(tx, actor).where(erasures.c.id == erasure_id)):
        return _receipt(row)
    raise NotFound("There is no such erasure here. List the erasures for their IDs.")


def page(tx: Tx, actor: Actor, limit: int, cursor: str | None) -> Page[Receipt]:
    query = _of_tenant(tx, actor).order_by(erasures.c.requested_at.desc(), erasures.c.id.desc())
    if before := cursors.decode(cursor, tuple[cursors.Whole, cursors.Id]):
        query = query.where(tuple_(erasures.c.requested_at, erasures.c.id) < before)
    rows = tx.all(query.limit(limits.page_size(limit) + 1))
    following = cursors.encode((rows[limit - 1][3], rows[limit - 1][0])) if len(rows) > limit else None
    return Page([_receipt(row) for row in rows[:limit]], following)


def _receipt(row: Row) -> Receipt:
    erasure_id, _, scope, requested_at, runs_gone_at, counts = row
    return Receipt(
        id=erasure_id,
        scope=scope,
        erased_at=moment(requested_at),
        erased=(*_ERASED, "name", "reasons") if scope == "subject" else _ERASED,
        counts=msgspec.json.decode(counts),
        runs_gone_at=None if runs_gone_at is None else moment(runs_gone_at),
    )
