"""Values to payloads and back, with msgspec."""

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from typing import Any

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.common import RawValue
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadConverter
from temporalio.exceptions import ApplicationError

from turnkeep.codecs.payloads import JSON, STAYS_PLAIN, PayloadStore, SealingCodec, plain_payload
from turnkeep.core.wire import Plain

_decoder = cache(msgspec.json.Decoder)


class MsgspecConverter(PayloadConverter):
    """Never raises on what it is sent: with no type it gives the raw value, and what does not fit a type is None."""

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return [_payload(value) for value in values]

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        return [_value(payload, hint) for payload, hint in zip_longest(payloads, (type_hints or [])[: len(payloads)])]


def _payload(value: Any) -> Payload:
    match value:
        case RawValue():
            return value.payload
        case Plain():
            return Payload(metadata={STAYS_PLAIN: b""}, data=plain_payload(value).data)
        case WorkflowMetadata():
            return PayloadConverter.default.to_payload(value)
    return Payload(metadata={"encoding": JSON}, data=msgspec.json.encode(value))


def _value(payload: Payload, hint: Any) -> Any:
    if hint is None or hint is RawValue:
        return RawValue(payload)
    if payload.metadata.get("encoding") != JSON:
        return None
    try:
        return _decoder(hint).decode(payload.data)
    except (ValueError, RecursionError):
        return None


class FailureConverter(DefaultFailureConverterWithEncodedAttributes):
    """Seals a failure's message and stack trace, unless the message is `Plain`."""

    def to_failure(self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure) -> None:
        super().to_failure(exception, payload_converter, failure)
        if isinstance(exception, ApplicationError) and isinstance(exception.message, Plain):
            failure.ClearField("encoded_attributes")
            failure.ClearField("cause")
            failure.message = str(exception.message)


def data_converter(store: PayloadStore) -> DataConverter:
    return DataConverter(
        payload_converter_class=MsgspecConverter,
        payload_codec=SealingCodec(store),
        failure_converter_class=FailureConverter,
    )
