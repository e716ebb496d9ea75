"""Data subjects. A name is content, so a subject is found by a keyed hash of it."""

import uuid

from sqlalchemy import bindparam, select

from turnkeep.core.privacy import folded_subject
from turnkeep.core.records import ChatRow, SubjectRow, TenantRow
from turnkeep.store import content, subject_folding
from turnkeep.store.rows import SUBJECT
from turnkeep.store.tables import chats, subjects
from turnkeep.store.transaction import Tx

_BY_TAG = select(*SUBJECT.columns).where(
    subjects.c.tenant_id == bindparam("tenant"), subjects.c.tag == bindparam("tag")
)
# The share lock keeps an erasure or a rotation from passing a chat that is being made.
_BY_TAG_SHARED = _BY_TAG.with_for_update(read=True)
_BY_ID = select(*SUBJECT.columns).where(subjects.c.id == bindparam("id"))
_BY_ID_SHARED = _BY_ID.with_for_update(read=True)


def _tag(tx: Tx, tenant: TenantRow, name: str) -> bytes:
    return tx.key(tenant.records_key_id).digest(folded_subject(name).encode())


def find(tx: Tx, tenant: TenantRow, name: str) -> SubjectRow | None:
    tag, as_typed = _tag(tx, tenant, name), tx.key(tenant.records_key_id).digest(name.encode())
    if as_typed != tag and (unfolded := tx.one(_BY_TAG, tenant=tenant.id, tag=as_typed)):
        subject_folding.retag(tx, SUBJECT.of(unfolded), tag)  # no chat or hold had its name when the rest were folded
    row = tx.one(_BY_TAG, tenant=tenant.id, tag=tag)
    return SUBJECT.maybe(row)


def get(tx: Tx, subject_id: str, *, share: bool = False) -> SubjectRow | None:
    row = tx.one(_BY_ID_SHARED if share else _BY_ID, id=subject_id)
    return SUBJECT.maybe(row)


def lock(tx: Tx, subject_id: str) -> SubjectRow:
    """Waits for the chats that are being made for it. The caller holds its tenant, so it is still there."""
    return SUBJECT.of(tx.all(_BY_ID.with_for_update(), id=subject_id)[0])


def find_or_create(tx: Tx, tenant: TenantRow, name: str) -> SubjectRow:
    return tagged(tx, tenant, _tag(tx, tenant, name), str(uuid.uuid4()))


def tagged(tx: Tx, tenant: TenantRow, tag: bytes, new_id: str) -> SubjectRow:
    """The subject with this tag, made now if there is none."""
    while not (row := tx.one(_BY_TAG_SHARED, tenant=tenant.id, tag=tag)):
        subject = SubjectRow(new_id, tenant.id, tag, str(uuid.uuid4()), str(uuid.uuid4()))
        if tx.insert_new(subjects, subject):
            tx.create_key(subject.key_id, "subject", tenant.id, None)
            tx.create_key(subject.records_key_id, "records", tenant.id, subject.key_id)
    return SUBJECT.of(row)


def name_of(tx: Tx, chat: ChatRow) -> str | None:
    return content.unseal(tx.key(chat.id), chats.c.subject, chat.subject).decode() if chat.subject else None
