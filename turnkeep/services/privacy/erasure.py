"""Erasing a data subject, a chat, or all that a person owns. One transaction destroys the keys; the rows follow.

Each erasure is an entry of the ledger. A scope has a function that checks the request and records the entry, and one in
`_SCOPES` that erases what an entry names. After a restore, the second is run by itself.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Table, delete, exists, func, select, union, update

from turnkeep.core import access
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor
from turnkeep.core.ledger import Entry
from turnkeep.core.privacy import Receipt
from turnkeep.core.records import as_json
from turnkeep.core.refusals import Misconfigured, NotFound, OnHold, Refused, no_such_chat, no_such_member, no_such_turn
from turnkeep.core.views import Page, moment
from turnkeep.services.access import audit, members
from turnkeep.services.access.context import content_of, is_held, load_access, lock_chat
from turnkeep.services.files import uploads
from turnkeep.services.privacy import holds, ledger, purging, subjects, turn_deletion
from turnkeep.services.privacy.turn_deletion import Dropped
from turnkeep.services.turns import lookup
from turnkeep.store import content, paging, tables
from turnkeep.store.tables import chats, erasures, rotations, turn_ids, turns
from turnkeep.store.transaction import Row, Tx

_ERASED = (
    "keys",
    "turns",
    "titles",
    "pins",
    "summaries",
    "streams",
    "requests",
    "files",
    "tool logs",
    "copies in forks",
)


class _Erasure(NamedTuple):
    context: AccessContext
    entry: Entry
    is_repeat: bool = False
    """It was made before a restore. No hold stood against it then, so none does now."""


class Erased(NamedTuple):
    receipt: Receipt
    interrupted: Sequence[str]
    """The chats that stay and in which a turn was stopped."""


def _begin(tx: Tx, context: AccessContext, scope: str, *targets: str) -> _Erasure:
    return _Erasure(context, ledger.record(tx, context.tenant.id, "erasure", scope, targets))


def erase_subject(tx: Tx, actor: Actor, name: str) -> Erased:
    context = holds.admin_with_tenant_lock(tx, actor)
    erased = _erase_subject(tx, _begin(tx, context, "subject", holds.subject_named(tx, context, name).id))
    if (person := members.find(tx, context.tenant, "person", name)) and person.role == "guest":
        uploads.erase_of_people(tx, context, [person.id])  # a guest is the subject of what they have yet to send, too
    return erased


def _erase_subject(tx: Tx, erasure: _Erasure) -> Erased:
    [subject_id] = erasure.entry.targets
    subject = subjects.get(tx, subject_id) and subjects.lock(tx, subject_id)
    erased = _erase(tx, erasure, chats.c.subject_id == subject_id)
    if subject:  # a backup may be older than it
        retiring = rotations.c.holder_id == subject.id
        own = [subject.key_id, *tx.scalars(select(rotations.c.old_key_id).where(retiring))]
        records = select(tables.keys.c.id).where(tables.keys.c.parent_id.in_(own))  # several, if subjects were merged
        purging.destroy_keys(tx, [*own, subject.records_key_id, *tx.scalars(records)])
        tx.run(delete(rotations).where(retiring))
        tx.run(delete(tables.subjects).where(tables.subjects.c.id == subject.id))
    return erased


def erase_chat(tx: Tx, actor: Actor, chat_id: str) -> Erased:
    """Also one that is past retention: its tool log, or turns that no sweep has reached, may still be there."""
    context = holds.admin_with_tenant_lock(tx, actor, chat_id)
    if context.found is None or context.found.status == "erased":
        raise no_such_chat()
    return _erase_chat(tx, _begin(tx, context, "chat", chat_id))


def _erase_chat(tx: Tx, erasure: _Erasure) -> Erased:
    chat_ids = erasure.entry.targets  # several only when format 1's erasures are repeated
    if len(chat_ids) == 1:  # the audit record names it
        erasure = erasure._replace(context=load_access(tx, erasure.context.actor, chat_ids[0]))
    return _erase(tx, erasure, chats.c.id.in_(chat_ids))


def _deleter_with_tenant_lock(tx: Tx, actor: Actor, chat_id: str) -> AccessContext:
    load_access(tx, actor, chat_id).require_in_chat(access.DELETE)
    holds.lock_tenant(tx, actor.tenant)
    return load_access(tx, actor, chat_id).require_in_chat(access.DELETE)


def delete_chat(tx: Tx, actor: Actor, chat_id: str) -> Erased:
    return _erase_chat(tx, _begin(tx, _deleter_with_tenant_lock(tx, actor, chat_id), "chat", chat_id))


def delete_turn(tx: Tx, actor: Actor, chat_id: str, turn_id: str) -> Erased:
    context = _deleter_with_tenant_lock(tx, actor, chat_id)
    if lookup.find(content_of(tx, context), turn_id) is None:
        raise no_such_turn()
    dropped = turn_deletion.drop(tx, chat_id, [turn_id])
    if any(tx.scalar(select(is_held()).where(chats.c.id == each)) for each in dropped.turn_ids):
        raise _on_hold(context)
    # With its repeats: a backup may have the turn that this one retried or regenerated, and not this one.
    erasure = _begin(tx, context, "turn", chat_id, *dropped.turn_ids[chat_id])
    return _record_dropped(tx, erasure, dropped)


def _erase_turns(tx: Tx, erasure: _Erasure) -> Erased:
    chat_id, *turn_ids = erasure.entry.targets
    context = load_access(tx, erasure.context.actor, chat_id)
    return _record_dropped(tx, erasure._replace(context=context), turn_deletion.drop(tx, chat_id, turn_ids))


def _record_dropped(tx: Tx, erasure: _Erasure, dropped: Dropped) -> Erased:
    context, erasure_id, chat_id = erasure.context, erasure.entry.id, erasure.entry.targets[0]
    tx.run(update(chats).where(chats.c.id.in_(dropped.emptied)).values(erasure_id=erasure_id))
    purging.tombstone(tx, chats.c.erasure_id == erasure_id)
    own = dropped.turn_ids.get(chat_id, [])
    copies = sum(map(len, dropped.turn_ids.values())) - len(own)
    counts = as_json({"turns": len(own), "log_entries": dropped.log_entries, "copies_in_forks": copies})
    tx.insert(
        erasures, id=erasure_id, tenant_id=context.tenant.id, scope="turn", requested_at=erasure.entry.at, counts=counts
    )
    audit.record(tx, context, "erasure", id=erasure_id, scope="turn", turns=own)
    return Erased(_receipt(tx.all(select(erasures).filter_by(id=erasure_id))[0]), dropped.interrupted)


def _on_hold(context: AccessContext) -> Refused:
    if context.caller.is_guest:
        return access.guest_cannot_delete()
    remedy = "List the holds." if context.caller.is_at_least("admin") else "Ask an admin."
    return OnHold(f"A legal hold covers something that this would erase, so nothing was. {remedy}")


def erase_owner(tx: Tx, actor: Actor, name: str, former: bool) -> Erased:
    """Whoever has the name now. If nobody has, or with `former`, those who had it and were removed."""
    context = holds.admin_with_tenant_lock(tx, actor)
    present = members.find(tx, context.tenant, "person", name)
    if present and not former:
        return _erase_owner(tx, _begin(tx, context, "owner", present.id), name)
    if not members.was_removed(tx, context.tenant, name):  # asking the chats would tell whether they had any
        raise no_such_member("removed person" if former else "person", name)
    had_the_name = union(
        select(chats.c.owner_id).filter_by(tenant_id=context.tenant.id, owner=name),
        select(tables.uploads.c.uploader_id).filter_by(tenant_id=context.tenant.id, owner=name),
    )
    removed = sorted(set(tx.scalars(had_the_name)) - {None, present.id if present else None})
    return _erase_owner(tx, _begin(tx, context, "owner", *removed), name, with_reservations=present is None)


def _erase_owner(tx: Tx, erasure: _Erasure, name: str | None = None, *, with_reservations: bool = True) -> Erased:
    """The ledger has no name, so a repeat takes it from the member, if the backup has them."""
    owner_ids, keys = erasure.entry.targets, tables.keys
    name = name or tx.scalar(select(tables.members.c.name).where(tables.members.c.id.in_(owner_ids)))
    whose: ColumnElement[bool] = chats.c.owner_id.in_(owner_ids)
    if name:  # a reservation has only the name
        whose = (chats.c.owner == name) & ((whose | chats.c.owner_id.is_(None)) if with_reservations else whose)
    if erasure.is_repeat:  # the person may have begun other chats since
        whose &= exists().where(keys.c.id == chats.c.id, keys.c.created_at <= erasure.entry.at).correlate(chats)
    erased = _erase(tx, erasure, whose, **({"owner": name} if name else {}))
    uploads.erase_of_people(tx, erasure.context, owner_ids)
    return erased


_SCOPES: dict[str, Callable[[Tx, _Erasure], Erased]] = {
    "subject": _erase_subject,
    "chat": _erase_chat,
    "owner": _erase_owner,
    "turn": _erase_turns,
}


def erase_again(tx: Tx, context: AccessContext, entry: Entry) -> None:
    """In a restored database, which may lack some or all of what the entry names."""
    if entry.scope not in _SCOPES:
        raise Misconfigured(
            "The database was restored to before an erasure that a newer turnkeep made. Upgrade this one."
        )
    _SCOPES[entry.scope](tx, _Erasure(context, entry, is_repeat=True))


def _erase(tx: Tx, erasure: _Erasure, which: ColumnElement[bool], **named: str) -> Erased:
    context, erasure_id, scope = erasure.context, erasure.entry.id, erasure.entry.scope
    # Marking them locks them, and fixes which they are for the statements that follow.
    wanted = chats.c.tenant_id == context.tenant.id, chats.c.status != "erased", which
    tx.run(update(chats).where(*wanted).values(erasure_id=erasure_id))
    doomed = chats.c.erasure_id == erasure_id
    doomed_ids = select(chats.c.id).where(doomed).correlate(None)
    copied = turns.c.origin.in_(doomed_ids) & turns.c.chat_id.not_in(doomed_ids)
    forks = _lock_forks(tx, copied)
    touched = doomed, chats.c.id.in_(select(turns.c.chat_id).where(copied))
    if not erasure.is_repeat and (
        holds.any_on(tx, context.tenant.id, *erasure.entry.targets)
        or any(tx.one(select(chats.c.id).where(these, is_held()).limit(1)) for these in touched)
    ):
        raise _on_hold(context)
    counts = {}
    if scope != "owner":
        counts = {
            "turns": _count(tx, turns, turns.c.chat_id.in_(doomed_ids)),
            "log_entries": _count(tx, tables.log, tables.log.c.chat_id.in_(doomed_ids)),
            "copies_in_forks": _count(tx, turns, copied),
        }
    dropped = _drop_copies(tx, forks, copied, turns.c.retry_chat_id.in_(doomed_ids) & turns.c.ended_at.is_not(None))
    tx.run(update(chats).where(chats.c.id.in_(dropped.emptied)).values(erasure_id=erasure_id))
    _use_up_reserved_turn_ids(tx, context, doomed)
    purging.tombstone(tx, doomed)
    tx.insert(
        erasures,
        id=erasure_id,
        tenant_id=context.tenant.id,
        scope=scope,
        requested_at=erasure.entry.at,
        counts=as_json(counts),
    )
    audit.record(tx, context, "erasure", id=erasure_id, scope=scope, **named)
    return Erased(_receipt(tx.all(select(erasures).filter_by(id=erasure_id))[0]), dropped.interrupted)


def _count(tx: Tx, table: Table, which: ColumnElement[bool]) -> int:
    return int(tx.scalar(select(func.count()).select_from(table).where(which)))


def _lock_forks(tx: Tx, copied: ColumnElement[bool]) -> set[str]:
    """Until a fork is locked, another may be copying from it."""
    locked: set[str] = set()
    while new := set(tx.scalars(select(turns.c.chat_id).where(copied).distinct())) - locked:
        for fork_id in sorted(new):
            lock_chat(tx, fork_id)
        locked |= new
    return locked


def _drop_copies(tx: Tx, fork_ids: set[str], copied: ColumnElement[bool], retried: ColumnElement[bool]) -> Dropped:
    """They are under keys that stay, so they cannot wait for the purge. A retry has a copy of a copy's journal."""
    dropped = Dropped()
    for fork_id in fork_ids:
        in_fork = select(turns.c.number).where(turns.c.chat_id == fork_id)
        turn_deletion.drop_copies(tx, fork_id, set(tx.scalars(in_fork.where(copied))), dropped)
        for table in content.lasting("turn"):
            if tables.OF_CHATS[table].forked == "for_retry":
                tx.run(delete(table).where(table.c.chat_id == fork_id, table.c.number.in_(in_fork.where(retried))))
    return dropped


def _use_up_reserved_turn_ids(tx: Tx, context: AccessContext, doomed: ColumnElement[bool]) -> None:
    """A start that was sent and not yet admitted must not come back either."""
    unadmitted = select(chats.c.id, chats.c.opening).where(doomed, chats.c.status == "reserved")
    for chat in tx.all(unadmitted):
        kind, _, rest = (chat.opening or "").partition("\n")
        if kind == "turn":
            tx.put(turn_ids, [{"tenant_id": context.tenant.id, "id": rest.partition("\n")[0], "chat_id": chat.id}])


def unfinished(tx: Tx, after: str) -> Sequence[Row]:
    return paging.batch_after(tx, select(erasures.c.id).where(erasures.c.runs_gone_at.is_(None)), after)


def chats_left(tx: Tx, erasure_id: str, after: str) -> list[str]:
    """A batch of the erased chats that may still have runs in Temporal."""
    return [row.id for row in paging.batch_after(tx, select(chats.c.id).where(chats.c.erasure_id == erasure_id), after)]


def note_runs_gone(tx: Tx, chat_ids: Sequence[str]) -> None:
    tx.run(update(chats).where(chats.c.id.in_(chat_ids)).values(erasure_id=None))


def note_finished(tx: Tx, erasure_id: str) -> None:
    tx.run(
        update(erasures)
        .where(erasures.c.id == erasure_id, erasures.c.runs_gone_at.is_(None))
        .values(runs_gone_at=tx.now)
    )


def _of_tenant(tx: Tx, actor: Actor) -> Any:
    return select(erasures).where(erasures.c.tenant_id == load_access(tx, actor).require(access.ADMINISTER).tenant.id)


def receipt(tx: Tx, actor: Actor, erasure_id: str) -> Receipt:
    if row := tx.one(_of_tenant(tx, actor).where(erasures.c.id == erasure_id)):
        return _receipt(row)
    raise NotFound("There is no such erasure here. List the erasures for their IDs.")


def page(tx: Tx, actor: Actor, limit: int, cursor: str | None) -> Page[Receipt]:
    order = erasures.c.requested_at, erasures.c.id
    return paging.page(tx, _of_tenant(tx, actor), order, limit, cursor, _receipt, descending=True)


def _receipt(row: Row) -> Receipt:
    return Receipt(
        id=row.id,
        scope=row.scope,
        erased_at=moment(row.requested_at),
        erased={"subject": (*_ERASED, "name", "reasons"), "turn": _ERASED[1:]}.get(row.scope, _ERASED),
        counts=msgspec.json.decode(row.counts),
        runs_gone_at=None if row.runs_gone_at is None else moment(row.runs_gone_at),
    )
