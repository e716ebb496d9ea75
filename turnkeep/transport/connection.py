"""Connecting to Temporal, and calling it within a bounded time."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from temporalio.client import (
    Client,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.codecs.converter import data_converter
from turnkeep.codecs.payloads import PayloadStore
from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.settings import Settings

Result = TypeVar("Result")

_LASTING = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.UNIMPLEMENTED)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
_OUT_OF_REACH = "Temporal is out of reach. Check TEMPORAL_ADDRESS and that it runs."


async def connect(settings: Settings, store: PayloadStore | None, beside: Client | None, *, lazy: bool) -> Client:
    """A client that seals. With `beside` it shares only that client's connection and interceptors."""
    converter = data_converter(store) if store else DataConverter.default  # with no store, only for a diagnosis
    if beside:
        interceptors = beside.config(active_config=True)["interceptors"]
        return Client(
            beside.service_client, namespace=beside.namespace, data_converter=converter, interceptors=interceptors
        )
    try:
        config = ClientConfig.load_client_connect_config(override_env_vars=settings.temporal)
    except (RuntimeError, ValueError, OSError) as error:
        raise Misconfigured(f"Temporal's settings cannot be read: {error}") from None
    config.setdefault("target_host", "localhost:7233")
    try:
        options: dict[str, Any] = {**config, "data_converter": converter, "lazy": lazy}
        return await Client.connect(**options)
    except RuntimeError as error:
        raise Unavailable(f"{_OUT_OF_REACH} It was tried at {config['target_host']}: {error}") from None


async def with_retries(call: Callable[[], Awaitable[Result]], seconds: float) -> Result:
    """Repeat a call that is safe to repeat until it is answered, or raise `Unavailable`."""
    cause, pause = "No worker answered: check that one runs on this task queue", _FIRST_PAUSE
    task = asyncio.current_task()
    try:
        async with asyncio.timeout(seconds):
            while True:
                try:
                    return await call()
                except RPCError as error:
                    if error.status in _LASTING or (
                        "amespace" in error.message and error.status == RPCStatusCode.NOT_FOUND
                    ):
                        raise Misconfigured(f"Temporal turned the call down: {error.message}") from None
                    cause = f"Temporal did not take the call ({error.message})"
                except RuntimeError as error:
                    if "client connect" not in str(error):
                        raise
                    raise Unavailable(_OUT_OF_REACH) from None
                except WorkflowQueryFailedError:  # as when the worker cannot reach the database for a key
                    cause = "A worker could not answer: check its log"
                except (WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError):
                    if task and task.cancelling():  # the SDK turns a cancellation into its own error
                        raise asyncio.CancelledError from None
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
    except TimeoutError:
        raise Unavailable(
            f"{cause}. Gave up after {seconds:g} seconds. "
            "It may still take effect; repeating it with the same ID is safe."
        ) from None
