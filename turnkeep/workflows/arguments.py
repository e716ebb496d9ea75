"""Handlers take any raw arguments, since a wrong number or type of them would otherwise wedge a workflow."""

from collections.abc import Sequence
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RawValue

Value = TypeVar("Value")


def first_as(kind: type[Value], args: Sequence[RawValue]) -> Value | None:
    """None if there is no argument, or it did not open, or it is of another type."""
    return workflow.payload_converter().from_payload(args[0].payload, kind) if args else None
