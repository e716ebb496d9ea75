"""Sorts the errors of model requests. It goes by their shape, since each provider's library has classes of its own."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

from turnkeep.agents.failures import TurnFailed, describe

_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|maximum context|(prompt|input) is too long|input tokens? (count|exceeded)"
    r"|too many tokens|number of tokens allowed|reduce the length|request_too_large",
    re.IGNORECASE,
)
_PASSING_CLASSES = re.compile(
    r"(API|Model)(Connection|Timeout|RateLimit|Unavailable|Server|InvalidResponse)Error|ModelRequestTimeout"
    r"|TransportError|ClientConnectionError|ClientPayloadError|EndpointConnectionError|ReadTimeoutError"
)
_PASSING_CODES = re.compile(r"overloaded|rate_limit|server_error|api_error|unavailable|timeout", re.IGNORECASE)


class ProviderError(Exception):
    """What turnkeep itself finds wrong with a provider's answer."""

    def __init__(self, message: str, status_code: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status_code, self.headers = status_code, headers


class BrokenStream(ProviderError):
    def __init__(self, message: str = "The model's stream ended before its response did.") -> None:
        super().__init__(message)


class EmptyReply(ProviderError):
    """The provider says that all went well, or that it did not and no more, and there is no answer."""


class CannotStream(ProviderError):
    """The server answered a request for a stream in one piece."""


class Fault(NamedTuple):
    kind: Literal["outage", "empty", "too_long", "refusal", "other"]
    retry_after: float = 0

    @property
    def may_pass(self) -> bool:
        return self.kind in ("outage", "empty")


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, what it was raised from, and the errors of each model that a fallback tried."""
    yield error
    for inner in error.exceptions if isinstance(error, BaseExceptionGroup) else filter(None, [error.__cause__]):
        yield from causes(inner)


def status_of(error: BaseException) -> int | None:
    for holder, name in ((error, "status_code"), (getattr(error, "response", None), "status_code"), (error, "code")):
        if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
            return status
    return None


def fault_of(error: BaseException) -> Fault:
    faults = [_fault_of(each) for each in causes(error)]
    for kind in ("outage", "empty", "too_long", "refusal"):
        if alike := [fault for fault in faults if fault.kind == kind]:
            return max(alike)
    return Fault("other")


def _fault_of(error: BaseException) -> Fault:
    if isinstance(error, EmptyReply):
        return Fault("empty")
    if status := status_of(error):
        if status in (408, 429) or (status >= 500 and not _TOO_LONG.search(str(error))):
            return Fault("outage", _retry_after(error))
        return Fault("too_long" if status == 413 or _TOO_LONG.search(str(error)) else "refusal")
    classes = [kind.__name__ for kind in type(error).__mro__]
    if isinstance(error, BrokenStream | ConnectionError | TimeoutError) or any(
        map(_PASSING_CLASSES.fullmatch, classes)
    ):
        return Fault("outage", _retry_after(error))
    if {"APIError", "ModelAPIError"} & set(classes):  # an error in the middle of a stream has no status
        said = f"{error} {getattr(error, 'body', '')}"
        return Fault("too_long" if _TOO_LONG.search(said) else "outage" if _PASSING_CODES.search(said) else "empty")
    return Fault("other")


def _retry_after(error: Any) -> float:
    given = getattr(error, "headers", None) or getattr(getattr(error, "response", None), "headers", None) or {}
    headers = {name.lower(): value for name, value in given.items()}
    for read in (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(error.retry_after),
    ):
        with suppress(KeyError, ValueError, TypeError, AttributeError):
            if 0 <= (seconds := read()) < 10**9:  # type: ignore[no-untyped-call]
                return float(seconds)
    return 0


def refuses(error: BaseException, field: str) -> bool:
    """Whether the server turned the request down for having this field."""
    names_it = re.compile(rf"(?<![a-z]){field}", re.IGNORECASE)
    return any(status_of(each) in (400, 405, 415, 422, 501) and names_it.search(str(each)) for each in causes(error))


def cannot_stream(error: BaseException) -> bool:
    # A Pydantic AI model that is built from functions asserts that it was given one for streaming.
    is_missing = isinstance(error, NotImplementedError) or "support streamed requests" in str(error)
    return is_missing or any(isinstance(each, CannotStream) for each in causes(error)) or refuses(error, "stream")


def failure_of(error: BaseException) -> TurnFailed | None:
    """How a turn ends on this error of a model request, if the provider is its cause."""
    match fault_of(error).kind:
        case "outage":
            sentence = "The model's provider is unavailable, and stayed so while the turn tried again. Retry it later."
            return TurnFailed("provider_unavailable", sentence, describe(error))
        case "empty":
            sentence = "The model's provider gave no answer, though it was asked again. Retry the turn later."
            return TurnFailed("provider_unavailable", sentence, describe(error))
        case "too_long":
            sentence = "The turn is too long for the model, even without the earlier turns. Send less."
            return TurnFailed("context_too_long", sentence, describe(error))
        case "refusal":
            sentence = "The model's provider refused the request. An operator can see why."
            return TurnFailed("provider_refused", sentence, describe(error))
        case "other":
            return None
