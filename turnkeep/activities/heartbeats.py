"""The heartbeats of running turns. A thread stands in for an event loop that is too busy or blocked to send them."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity
from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice.v1 import RecordActivityTaskHeartbeatRequest
from temporalio.client import Client

from turnkeep.codecs.payloads import plain_payload
from turnkeep.core.wire import Plain

HEARTBEAT_SECONDS = 2
_LONGEST_INTERVAL, _TURNS_A_SECOND_MORE = 5, 10
"""Each heartbeat is a write in Temporal, so a worker with many turns sends them further apart."""
_GRACE_SECONDS = 1
_STUCK_SECONDS = 120
"""A loop that has not moved for so long will not. Its turns are left to time out, and go to other workers."""


@dataclass
class _Beat:
    at: float
    step: str
    stood_in_at: float = 0


class Heartbeats:
    def __init__(self, temporal: Client) -> None:
        self._temporal = temporal
        self._latest: dict[bytes, _Beat] = {}

    @property
    def _interval(self) -> float:
        return min(HEARTBEAT_SECONDS + len(self._latest) // _TURNS_A_SECOND_MORE, _LONGEST_INTERVAL)

    @contextmanager
    def sending(self, step: Callable[[], str]) -> Iterator[None]:
        """For the current activity. `step` says what it is doing, in facts alone."""
        token = activity.info().task_token
        self._latest[token] = latest = _Beat(time.monotonic(), step())

        async def beat() -> None:
            while True:
                await asyncio.sleep(self._interval)
                latest.at, latest.step = time.monotonic(), step()
                activity.heartbeat(Plain(latest.step))

        beating = asyncio.create_task(beat())
        try:
            yield
        finally:
            beating.cancel()
            del self._latest[token]

    @asynccontextmanager
    async def standing_by(self) -> AsyncIterator[None]:
        stopping = threading.Event()

        def stand_by() -> None:
            with asyncio.Runner() as runner:
                while not stopping.wait(_GRACE_SECONDS):
                    runner.run(self._send_overdue())

        thread = threading.Thread(target=stand_by, name="turnkeep-heartbeats", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            await asyncio.to_thread(thread.join)

    async def _send_overdue(self) -> None:
        now, sends = time.monotonic(), []
        for token, beat in self._latest.copy().items():
            is_overdue = now > max(beat.at, beat.stood_in_at) + self._interval + _GRACE_SECONDS
            if is_overdue and now < beat.at + _STUCK_SECONDS:
                beat.stood_in_at = now
                sends.append(self._send(token, beat.step))
        await asyncio.gather(*sends, return_exceptions=True)

    async def _send(self, token: bytes, step: str) -> None:
        details = Payloads(payloads=[plain_payload(f"{step} (the worker's event loop is held up)")])
        request = RecordActivityTaskHeartbeatRequest(
            namespace=self._temporal.namespace, identity=self._temporal.identity, task_token=token, details=details
        )
        await self._temporal.workflow_service.record_activity_task_heartbeat(
            request, timeout=timedelta(seconds=HEARTBEAT_SECONDS)
        )
