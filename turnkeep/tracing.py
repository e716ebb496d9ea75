"""OpenTelemetry spans, if the user turns them on.

A chat's workflow outlives any one trace, so a turn's trace does not travel in the workflow's headers: its parent goes
with the command, and is stored with the turn.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

from opentelemetry import trace
from opentelemetry.trace import INVALID_SPAN, Span, StatusCode, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

Level = Literal["off", "facts", "content"]
Attributes = Mapping[str, str | int | float | bool | None]

CONVERSATION_ID = "gen_ai.conversation.id"

_PROPAGATOR = TraceContextTextMapPropagator()


class Tracing:
    def __init__(self, level: Level = "off", provider: TracerProvider | None = None) -> None:
        self._level, self._tracer = level, trace.get_tracer("turnkeep", tracer_provider=provider)

    @contextmanager
    def span(self, name: str, facts: Attributes, *, parent: str | None = None) -> Iterator[Span]:
        """`parent` is a W3C `traceparent`. An exception leaves only its class, since its text may be content."""
        if self._level == "off":
            yield INVALID_SPAN
            return
        context = _PROPAGATOR.extract({"traceparent": parent}) if parent else None
        attributes = {key: value for key, value in facts.items() if value is not None}
        with self._tracer.start_as_current_span(
            name, context, attributes=attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except Exception as error:
                mark_failed(span, type(error).__name__)
                raise

    @contextmanager
    def joining(self, traceparent: str | None) -> Iterator[None]:
        """Spans in the block join a caller's trace, unless the host's own instrumentation has seen to that."""
        if self._level == "off" or not traceparent or trace.get_current_span().get_span_context().is_valid:
            yield
            return
        with trace.use_span(trace.get_current_span(_PROPAGATOR.extract({"traceparent": traceparent}))):
            yield

    def add_content(self, span: Span, key: str, text: str) -> None:
        if self._level == "content":
            span.set_attribute(key, text)

    def traceparent(self) -> str | None:
        """That of the current span."""
        carrier: dict[str, str] = {}
        if self._level != "off":
            _PROPAGATOR.inject(carrier)
        return carrier.get("traceparent")


def mark_failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)
