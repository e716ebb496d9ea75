"""Data subjects. A name is content, so a subject is found by a keyed hash of it."""

import uuid

from sqlalchemy import bindparam, select

from turnkeep.core.privacy import folded_subject
from turnkeep.store import folding
from turnkeep.store.records import ChatRow, SubjectRow, TenantRow
from turnkeep.store.tables import subjects
from turnkeep.store.transaction import Tx

_BY_TAG = select(subjects).where(subjects.c.tenant_id == bindparam("tenant"), subjects.c.tag == bindparam("tag"))
# The share lock keeps an erasure or a rotation from passing a chat that is being made.
_BY_TAG_SHARED = _BY_TAG.with_for_update(read=True)
_BY_ID = select(subjects).where(subjects.c.id == bindparam("id"))
_BY_ID_SHARED = _BY_ID.with_for_update(read=True)


def _tag(tx: Tx, tenant: TenantRow, name: str) -> bytes:
    return tx.key(tenant.records_key_id).digest(folded_subject(name).encode())


def find(tx: Tx, tenant: TenantRow, name: str) -> SubjectRow | None:
    tag, as_typed = _tag(tx, tenant, name), tx.key(tenant.records_key_id).digest(name.encode())
    if as_typed != tag and (unfolded := tx.one(_BY_TAG, tenant=tenant.id, tag=as_typed)):
        folding.retag(tx, SubjectRow(*unfolded), tag)  # no chat or hold had its name when the rest were folded
    row = tx.one(_BY_TAG, tenant=tenant.id, tag=tag)
    return SubjectRow(*row) if row else None


def get(tx: Tx, subject_id: str, *, share: bool = False) -> SubjectRow | None:
    row = tx.one(_BY_ID_SHARED if share else _BY_ID, id=subject_id)
    return SubjectRow(*row) if row else None


def lock(tx: Tx, subject_id: str) -> SubjectRow:
    """Waits for the chats that are being made for it. The caller holds its tenant, so it is still there."""
    return SubjectRow(*tx.all(_BY_ID.with_for_update(), id=subject_id)[0])


def find_or_create(tx: Tx, tenant: TenantRow, name: str) -> SubjectRow:
    tag = _tag(tx, tenant, name)
    while not (row := tx.one(_BY_TAG_SHARED, tenant=tenant.id, tag=tag)):
        subject = SubjectRow(str(uuid.uuid4()), tenant.id, tag, str(uuid.uuid4()), str(uuid.uuid4()))
        if tx.insert_new(subjects, subject):
            tx.create_key(subject.key_id, "subject", tenant.id, None)
            tx.create_key(subject.records_key_id, "records", tenant.id, subject.key_id)
    return SubjectRow(*row)


def name_of(tx: Tx, chat: ChatRow) -> str | None:
    return tx.key(chat.id).open_text(chat.subject, "subject") if chat.subject else None
