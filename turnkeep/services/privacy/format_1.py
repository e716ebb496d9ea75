"""Ledger entries for what was erased, held, released and removed under format 1, which kept no ledger.

It did not record what an erasure took either. So those entries have the scope `keys`, and name the keys that are gone.
"""

import uuid

import msgspec
from msgspec.structs import replace
from sqlalchemy import exists, func, select

from turnkeep.core.access_context import AccessContext
from turnkeep.core.ledger import Entry
from turnkeep.services.privacy import erasure, ledger
from turnkeep.store import tables
from turnkeep.store.tables import audit, chats, erasures, keys, subjects, tenants
from turnkeep.store.transaction import Tx

SCOPE = "keys"

_KEYS_AN_ENTRY = 400


def _id_of(*facts: object) -> str:
    """Every process, and every backup that is migrated, must give the same facts the same ID."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, " ".join(map(str, facts))))


def fill_ledger(tx: Tx) -> None:
    """Only in a database from format 1 can the ledger be empty after an erasure, a hold or a removal."""
    if not tx.one(select(tables.ledger.c.id).limit(1)):
        _add_holds(tx)
        _add_erasures(tx)
        _add_removals(tx)


def _add_holds(tx: Tx) -> None:
    """The last word on each target. A release counts too, since a backup may have its hold."""
    wanted = audit.c.tenant_id.in_(select(tenants.c.id)), audit.c.event.in_(("hold.placed", "hold.released"))
    latest = {}
    for row in tx.all(select(audit).where(*wanted).order_by(audit.c.id)):
        details = msgspec.json.decode(row.details)
        latest[details["target"]] = row, details["scope"]
    for target, (row, scope) in latest.items():
        entry = Entry(_id_of(row.event, target, row.at), row.tenant_id, row.at, "hold", scope, (target,))
        ledger.add(tx, entry if row.event == "hold.placed" else replace(entry, kind="release"))


def _add_erasures(tx: Tx) -> None:
    """Chats first, then subjects. A rotation destroys a subject's own key too, but never that of its records."""
    last_erasures = select(erasures.c.tenant_id, func.max(erasures.c.requested_at)).group_by(erasures.c.tenant_id)
    for tenant_id, at in tx.all(last_erasures):
        gone = keys.c.tenant_id == tenant_id, keys.c.wrapped.is_(None), keys.c.kind.in_(("chat", "records"))
        key_ids = tx.scalars(select(keys.c.id).where(*gone).order_by(keys.c.kind, keys.c.id))
        for number, start in enumerate(range(0, len(key_ids), _KEYS_AN_ENTRY)):
            targets = tuple(key_ids[start : start + _KEYS_AN_ENTRY])
            ledger.add(tx, Entry(_id_of(*targets), tenant_id, at + number, "erasure", SCOPE, targets))


def _add_removals(tx: Tx) -> None:
    """A person or a team leaves the destroyed key of their list. A service leaves no ID."""
    for key in tx.all(select(keys).where(keys.c.kind == "list", keys.c.wrapped.is_(None))):
        ledger.add(tx, Entry(_id_of("removal", key.id), key.tenant_id, key.created_at, "removal", "member", (key.id,)))


def erase_again(tx: Tx, context: AccessContext, entry: Entry) -> None:
    if chat_ids := tx.scalars(select(chats.c.id).where(chats.c.id.in_(entry.targets), chats.c.status != "erased")):
        erasure.erase_again(tx, context, replace(entry, scope="chat", targets=tuple(chat_ids)))
    # One that still has chats was merged with another spelling of its address, which nobody erased.
    is_empty = ~exists().where(chats.c.subject_id == subjects.c.id)
    for each in tx.scalars(select(subjects.c.id).where(subjects.c.records_key_id.in_(entry.targets), is_empty)):
        erasure.erase_again(tx, context, replace(entry, id=_id_of(entry.id, each), scope="subject", targets=(each,)))
