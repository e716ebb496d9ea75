"""Sealed payloads that are too large for Temporal's history, or hold what must not stay there."""

from sqlalchemy import bindparam, select

from turnkeep.codecs.payloads import stored_context, stored_id
from turnkeep.store.tables import keys, payloads
from turnkeep.store.transaction import Tx

_ALIVE = select(keys.c.id).where(keys.c.id == bindparam("id"), keys.c.wrapped.is_not(None)).with_for_update(read=True)
_GET = select(payloads.c.sealed).where(payloads.c.key_id == bindparam("key"), payloads.c.id == bindparam("id"))


def hold_key(tx: Tx, key_id: str) -> bool:
    """Whether the key is alive. If so, it stays alive until this transaction ends."""
    return tx.one(_ALIVE, id=key_id) is not None


def put(tx: Tx, key_id: str, payload_id: str, sealed: bytes) -> None:
    if hold_key(tx, key_id):
        row = {"key_id": key_id, "id": payload_id, "created_at": tx.now, "sealed": sealed}
        tx.put(payloads, [row], replace=("created_at",))


def substitute(tx: Tx, key_id: str, original: bytes, other: bytes) -> None:
    """Make references to one payload open as another, whether or not the original is stored yet."""
    if hold_key(tx, key_id):
        key = tx.key(key_id)
        payload_id = stored_id(key, original)
        sealed = key.seal(other, stored_context(payload_id))
        row = {"key_id": key_id, "id": payload_id, "created_at": tx.now, "sealed": sealed}
        tx.put(payloads, [row], replace=("sealed",))


def get(tx: Tx, key_id: str, payload_id: str) -> bytes | None:
    sealed: bytes | None = tx.scalar(_GET, key=key_id, id=payload_id)
    return sealed
