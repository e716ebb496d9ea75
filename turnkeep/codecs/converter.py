"""Values to payloads and back, with msgspec."""

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from typing import Any, Self

import msgspec
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.common import RawValue
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadConverter,
    SerializationContext,
)

from turnkeep.codecs.payloads import JSON, PayloadStore, SealingCodec

_decoder = cache(msgspec.json.Decoder)


class MsgspecConverter(PayloadConverter):
    """Never raises on what it is sent: with no type it gives the raw value, and what does not fit a type is None."""

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return [
            value.payload
            if isinstance(value, RawValue)
            else Payload(metadata={"encoding": JSON}, data=msgspec.json.encode(value))
            for value in values
        ]

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        return [_value(payload, hint) for payload, hint in zip_longest(payloads, (type_hints or [])[: len(payloads)])]


def _value(payload: Payload, hint: Any) -> Any:
    if hint is None or hint is RawValue:
        return RawValue(payload)
    if payload.metadata.get("encoding") != JSON:
        return None
    try:
        return _decoder(hint).decode(payload.data)
    except (ValueError, RecursionError):
        return None


class _SealingConverter(DataConverter):
    def with_context(self, context: SerializationContext) -> Self:
        """The same as Temporal's, which builds two converters anew for every payload that passes."""
        assert isinstance(self.payload_codec, SealingCodec)
        bound = object.__new__(type(self))
        vars(bound).update(vars(self), payload_codec=self.payload_codec.with_context(context))
        return bound

    # Temporal raises on whatever looks like a reference to its external storage, which would wedge the workflow.
    # turnkeep has no such storage, so these leave the payload to the codec, which marks it as unopened.

    async def _decode_reference_payload_sequence(self, payloads: Sequence[Payload]) -> list[Payload]:
        return list(payloads)

    _external_retrieve_payload_sequence = _decode_reference_payload_sequence

    async def _transform_inbound_payloads(self, payloads: Payloads) -> None:
        assert self.payload_codec
        await self.payload_codec.decode_wrapper(payloads)


def data_converter(store: PayloadStore) -> DataConverter:
    return _SealingConverter(
        payload_converter_class=MsgspecConverter,
        payload_codec=SealingCodec(store),
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    )
