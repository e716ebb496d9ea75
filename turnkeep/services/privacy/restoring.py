"""Applying again, to a database that was restored, what the ledger has and the backup had not."""

from collections.abc import Sequence

from sqlalchemy import select

from turnkeep.core.commands import Actor
from turnkeep.core.ledger import Entry
from turnkeep.services.access import members, tokens
from turnkeep.services.access.context import load_access
from turnkeep.services.privacy import erasure, format_1, holds, ledger, retention
from turnkeep.store import paging, stamps, tables
from turnkeep.store.tables import keys, tenants
from turnkeep.store.transaction import Row, Tx


def apply_again(tx: Tx, entry: Entry, subject_tag: bytes | None) -> None:
    """Once, though several processes try. A tenant that was made after the backup has nothing to apply it to."""
    retention.lock_tenant(tx, entry.tenant_id)
    if not ledger.add(tx, entry):
        return
    stamps.begin_recovery(tx)
    if tenant := tx.scalar(select(tenants.c.name).where(tenants.c.id == entry.tenant_id)):
        context = load_access(tx, Actor(tenant, "operator", "operator", via="restore"))
        if entry.scope == format_1.SCOPE:
            format_1.erase_again(tx, context, entry)
        elif entry.kind == "erasure":
            erasure.erase_again(tx, context, entry)
        elif entry.scope == "token":
            tokens.drop(tx, context, entry.targets[0])
        elif entry.scope == "member":
            members.remove_again(tx, context, entry)
        elif not ledger.is_outdated(tx, entry):
            holds.apply_again(tx, context, entry, subject_tag)


def accept(tx: Tx) -> None:
    if stamps.read(tx).may_be_restored:
        stamps.accept(tx)
        stamps.begin_recovery(tx)


def lists(tx: Tx, after: str) -> Sequence[Row]:
    return paging.batch_after(tx, select(tables.members.c.id).where(tables.members.c.kind != "service"), after)


def unknown_among(tx: Tx, key_ids: Sequence[str]) -> set[str]:
    """The chats and lists that were made after the backup."""
    return set(key_ids) - set(tx.scalars(select(keys.c.id).where(keys.c.id.in_(key_ids))))
