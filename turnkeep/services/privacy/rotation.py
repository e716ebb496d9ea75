"""Rotating keys while chats run. Nothing is sealed again: only the keys below the rotated one are rewrapped.

An ID always names the same material, so no cache goes stale. A tenant or subject is pointed at a new key, the old
key's children move to it in batches, and the old key is destroyed.
"""

import uuid
from collections.abc import Sequence

from sqlalchemy import bindparam, delete, select, update

from turnkeep.codecs.keyring import KeyRecord
from turnkeep.core.commands import Actor
from turnkeep.core.refusals import Invalid
from turnkeep.core.wire import SYSTEM_KEY
from turnkeep.services.access import audit, tenants
from turnkeep.services.access.context import load_access
from turnkeep.services.privacy import holds, purging, subjects
from turnkeep.store import paging, scrubbing, tables
from turnkeep.store.database import Store
from turnkeep.store.tables import keys, rotations
from turnkeep.store.transaction import Row, Tx

BATCH_KEYS = 100

_ALIVE = select(keys.c.id, keys.c.parent_id, keys.c.wrapped).where(keys.c.wrapped.is_not(None))
_CHILDREN = _ALIVE.where(keys.c.parent_id == bindparam("parent")).order_by(keys.c.id)
# It changes nothing if the key was destroyed or rewrapped since it was read.
_REWRAP = (
    update(keys)
    .where(keys.c.id == bindparam("key"), keys.c.wrapped == bindparam("before"))
    .values(parent_id=bindparam("parent"), wrapped=bindparam("after"))
)

Rewrapped = dict[str, str | bytes | None]


async def rotate(store: Store, actor: Actor, subject: str | None) -> None:
    await finish(store, await store.write(begin, actor, subject))


def begin(tx: Tx, actor: Actor, name: str | None) -> str:
    """Point the subject, or else the tenant, at a new key. Returns that holder's ID."""
    context, new_id = holds.admin_with_tenant_lock(tx, actor), str(uuid.uuid4())
    holder = subjects.lock(tx, holds.subject_named(tx, context, name).id) if name else context.tenant
    scope, table = ("subject", tables.subjects) if name else ("tenant", tables.tenants)
    if holder.key_id is None:
        raise Invalid("This tenant has no key of its own. Rotate the root key instead.")
    tx.create_key(new_id, scope, context.tenant.id, None)
    tx.run(update(table).where(table.c.id == holder.id).values(key_id=new_id))
    tx.insert(rotations, holder_id=holder.id, old_key_id=holder.key_id)
    audit.record(tx, context, "key.rotated", scope=scope, target=holder.id)
    return holder.id


def unfinished(tx: Tx, after: str) -> Sequence[Row]:
    return paging.batch_after(tx, select(rotations.c.holder_id).distinct(), after)


async def finish(store: Store, holder_id: str) -> None:
    """Empty and destroy every old key of a tenant or subject, also those of a rotation that was cut off."""
    while await store.write(_move_batch, holder_id):
        pass
    await scrubbing.scrub(store)


def _move_batch(tx: Tx, holder_id: str) -> bool:
    """Returns whether there was anything to do."""
    new_id = None
    for table in (tables.tenants, tables.subjects):  # the share lock keeps this key current until the commit
        new_id = new_id or tx.scalar(select(table.c.key_id).where(table.c.id == holder_id).with_for_update(read=True))
    of_holder = rotations.c.holder_id == holder_id
    next_old = select(rotations.c.old_key_id).where(of_holder).order_by(rotations.c.old_key_id).limit(1)
    if not (new_id and (old_id := tx.scalar(next_old.with_for_update()))):
        return False
    children = tx.all(_CHILDREN.limit(BATCH_KEYS), parent=old_id)
    _store(tx, [_rewrapped(tx, child, new_id) for child in children])
    if not children:
        purging.destroy_keys(tx, [old_id])
        tx.run(delete(rotations).where(of_holder, rotations.c.old_key_id == old_id))
    return True


def _rewrapped(tx: Tx, row: Row, parent_id: str | None) -> Rewrapped:
    record = KeyRecord(**row._asdict())
    wrapped = tx.keyring.wrap(record.id, tx.keyring.unwrap(record, tx.key_record), parent_id, tx.key_record)
    return {"key": record.id, "before": record.wrapped, "parent": parent_id, "after": wrapped}


def _store(tx: Tx, rewrapped: Sequence[Rewrapped]) -> None:
    tx.defer_each(_REWRAP, rewrapped)


async def rotate_root(store: Store, via: str) -> None:
    """Rewrap with the first root key all that any root key wraps."""
    before = "g"  # past every UUID
    # Downwards, so that the key which is checked at start goes last: the new root alone is refused until then.
    while before != SYSTEM_KEY and (batch := await store.read(_rewrapped_under_root, before)):
        await store.write(_store, batch)
        before = str(batch[-1]["key"])
    await store.write(scrubbing.rewrite_keys)
    for name in await store.read(tenants.names):
        await store.write(_audit_root, Actor(name, "operator", "operator", via))
    await scrubbing.scrub(store)


def _rewrapped_under_root(tx: Tx, before: str) -> list[Rewrapped]:
    """In a read, so that a slow key service holds no lock."""
    query = _ALIVE.where(keys.c.parent_id.is_(None), keys.c.id < before).order_by(keys.c.id.desc()).limit(BATCH_KEYS)
    return [_rewrapped(tx, row, None) for row in tx.all(query)]


def _audit_root(tx: Tx, actor: Actor) -> None:
    audit.record(tx, load_access(tx, actor), "key.rotated", scope="root")
