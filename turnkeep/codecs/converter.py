"""Values to payloads and back, with msgspec."""

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from typing import Any

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadConverter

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


def data_converter(store: PayloadStore) -> DataConverter:
    return DataConverter(
        payload_converter_class=MsgspecConverter,
        payload_codec=SealingCodec(store),
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    )
