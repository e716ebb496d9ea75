"""Both libraries post the whole conversation each time. Its older messages stay undecoded, since none is used."""

from typing import Any, TypeVar

import msgspec
from fastapi import Request
from pydantic import TypeAdapter, ValidationError

from turnkeep.core.refusals import Invalid

Value = TypeVar("Value")


async def read_body(request: Request) -> bytes:
    # A form on another site can post text, with the cookies of whoever opens it.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Invalid("Send the body with `Content-Type: application/json`.")
    return await request.body()


def decode(raw: bytes | msgspec.Raw, kind: type[Value], what: str = "body") -> Value:
    try:
        return msgspec.json.decode(raw, type=kind)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The {what} does not fit the protocol: {str(error)[:200]}.") from None


def validate(value: Any, adapter: TypeAdapter[Value], what: str) -> Value:
    """Against one of the protocol's published types."""
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        where = ".".join(map(str, fault["loc"]))
        raise Invalid(f"The {what} does not fit the protocol: {where[:200]}: {fault['msg'][:200]}.") from None


def described(properties: dict[str, Any], required: list[str], example: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "required": required, "examples": [example]}
    return {"content": {"application/json": {"schema": schema}}}
