"""Seals each Temporal payload under its workflow's key, bound to its ID. Only the facts for Temporal UI stay plain.

A decode that raises wedges its workflow. So what can never open becomes an `UNOPENED` marker, which workflows
refuse; only what may open later (the database is down, is not the right one, or is newer) raises.
"""

from collections.abc import Sequence
from typing import Protocol, Self

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec, SerializationContext, WithSerializationContext

from turnkeep.codecs.envelope import FORMAT, Key, key_id_of
from turnkeep.codecs.keyring import KeyDestroyed, KeyUnknown
from turnkeep.core import wire
from turnkeep.core.limits import KIB
from turnkeep.core.refusals import Corrupt

SEALED, REFERENCE = b"binary/turnkeep", b"binary/turnkeep-reference"
JSON = b"json/plain"
STAYS_PLAIN = "turnkeep-plain"
"""The metadata by which the converter tells the codec to leave a payload of facts unsealed."""
_WORKFLOW_METADATA = b"temporal.api.sdk.v1.WorkflowMetadata"
"""The answer to Temporal UI's own query: the handlers' names and the current details."""
INLINE_BYTES = 64 * KIB
_CONTEXT = b'"context":'
"""A message's context has to be dropped, and nothing can be taken out of a history."""


class PayloadStore(Protocol):
    async def key(self, key_id: str) -> Key: ...
    async def put_payload(self, key_id: str, payload_id: str, sealed: bytes) -> None: ...
    async def get_payload(self, key_id: str, payload_id: str) -> bytes | None: ...
    async def verify(self) -> None: ...


def is_sealed(payload: Payload) -> bool:
    return payload.metadata.get("encoding") in (SEALED, REFERENCE)


def plain_payload(text: str) -> Payload:
    return Payload(metadata={"encoding": JSON}, data=msgspec.json.encode(str(text)))


def stored_id(key: Key, data: bytes) -> str:
    return key.digest(data).hex()


def stored_context(payload_id: str) -> str:
    return f"payload/{payload_id}"


def _unopened(data: bytes = b"") -> Payload:
    return Payload(metadata={"encoding": wire.UNOPENED}, data=data)


class SealingCodec(PayloadCodec, WithSerializationContext):
    def __init__(self, store: PayloadStore, workflow_id: str = "", *, stays_local: bool = False) -> None:
        self._store, self._stays_local = store, stays_local
        self._key_id, self._binding = wire.key_and_binding(workflow_id)

    def with_context(self, context: SerializationContext) -> Self:
        workflow_id = getattr(context, "workflow_id", None) or ""
        return type(self)(self._store, workflow_id, stays_local=getattr(context, "is_local", False))

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        try:
            key = await self._store.key(self._key_id)
        except (KeyDestroyed, KeyUnknown):
            return [_unopened() for _ in payloads]  # lets the workflow of a chat that is gone come to its end
        return [await self._seal(key, payload) for payload in payloads]

    async def _seal(self, key: Key, payload: Payload) -> Payload:
        if payload.metadata.get("encoding") == wire.UNOPENED:
            return _unopened()
        if STAYS_PLAIN in payload.metadata:
            return Payload(metadata={"encoding": JSON}, data=payload.data)
        if payload.metadata.get("messageType") == _WORKFLOW_METADATA:
            return payload
        sealed = key.seal(payload.data, self._binding)
        if (len(sealed) <= INLINE_BYTES and _CONTEXT not in payload.data) or self._stays_local:
            return Payload(metadata={"encoding": SEALED}, data=sealed)
        payload_id = stored_id(key, payload.data)
        await self._store.put_payload(key.id, payload_id, key.seal(payload.data, stored_context(payload_id)))
        return Payload(metadata={"encoding": REFERENCE}, data=key.seal_text(payload_id, f"{self._binding}/reference"))

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._open(payload) for payload in payloads]

    async def reference_in(self, payload: Payload) -> str | None:
        """The ID of the stored payload that this one stands for."""
        if payload.metadata.get("encoding") != REFERENCE:
            return None
        return (await self._store.key(self._key_id)).open_text(payload.data, f"{self._binding}/reference")

    async def _open(self, payload: Payload) -> Payload:
        if not is_sealed(payload):
            return _unopened(payload.data[:KIB])  # enough for a query's plain argument
        if payload.data[:1] > FORMAT:
            await self._store.verify()  # a newer format comes with a newer schema; without one this is junk
        try:
            if key_id_of(payload.data) != self._key_id:
                return _unopened()
            key = await self._store.key(self._key_id)
            if payload_id := await self.reference_in(payload):
                data = key.open(await self._store.get_payload(key.id, payload_id) or b"", stored_context(payload_id))
            else:
                data = key.open(payload.data, self._binding)
        except (Corrupt, KeyDestroyed):
            return _unopened()
        return Payload(metadata={"encoding": JSON}, data=data)
