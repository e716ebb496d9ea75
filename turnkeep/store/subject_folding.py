"""The part of migration 0002 that needs keys: format 1 kept each spelling of an e-mail address as its own subject."""

from contextlib import suppress

from sqlalchemy import delete, select, update

from turnkeep.codecs.envelope import key_id_of
from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core.privacy import folded_subject
from turnkeep.core.records import SubjectRow
from turnkeep.core.refusals import Corrupt
from turnkeep.store.rows import SUBJECT
from turnkeep.store.tables import chats, holds, rotations, subjects, subjects_to_fold, tenants
from turnkeep.store.transaction import Tx

_BATCH_ROWS = 100


def is_due(tx: Tx) -> bool:
    return tx.one(select(subjects_to_fold).limit(1)) is not None


def fold_batch(tx: Tx) -> None:
    due = subjects_to_fold.c.subject_id
    ids = tx.scalars(select(due).order_by(due).limit(_BATCH_ROWS).with_for_update())
    for subject_id in ids:
        subject = SUBJECT.maybe(tx.one(select(*SUBJECT.columns).where(subjects.c.id == subject_id)))
        if subject and (name := _name_of(tx, subject)) and folded_subject(name) != name:
            key_id = tx.scalar(select(tenants.c.records_key_id).where(tenants.c.id == subject.tenant_id))
            retag(tx, subject, tx.key(key_id).digest(folded_subject(name).encode()))
    tx.run(delete(subjects_to_fold).where(due.in_(ids)))


def _name_of(tx: Tx, subject: SubjectRow) -> str | None:
    """Only its hold and its chats have a subject's name."""
    held = select(holds.c.subject).where(holds.c.target_id == subject.id)
    about = select(chats.c.subject).where(chats.c.subject_id == subject.id, chats.c.subject.is_not(None))
    for query, context in ((held, "hold"), (about.limit(_BATCH_ROWS), "subject")):
        for sealed in tx.scalars(query):
            with suppress(Corrupt, KeyDestroyed):
                return tx.key(key_id_of(sealed)).open_text(sealed, context)
    return None


def retag(tx: Tx, subject: SubjectRow, tag: bytes) -> None:
    """Give a subject another tag. If a second subject has that tag, the first is merged into it."""
    tx.lock(select(tenants.c.id).where(tenants.c.id == subject.tenant_id).with_for_update())
    kept = tx.scalar(select(subjects.c.id).where(subjects.c.tenant_id == subject.tenant_id, subjects.c.tag == tag))
    if kept in (None, subject.id):
        tx.run(update(subjects).where(subjects.c.id == subject.id).values(tag=tag))
        return
    if not tx.run(delete(subjects).where(subjects.c.id == subject.id)):
        return  # another process has merged it
    tx.run(update(chats).where(chats.c.subject_id == subject.id).values(subject_id=kept))
    if not tx.one(select(holds.c.target_id).where(holds.c.target_id == kept)):
        tx.run(update(holds).where(holds.c.target_id == subject.id).values(target_id=kept))
    tx.run(delete(holds).where(holds.c.target_id == subject.id))
    # Its key retires as in a rotation: an erasure destroys it too, and a sweep moves the keys that it wraps.
    tx.run(update(rotations).where(rotations.c.holder_id == subject.id).values(holder_id=kept))
    tx.insert(rotations, holder_id=kept, old_key_id=subject.key_id)
