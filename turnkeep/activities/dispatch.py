"""The activity that tells one other service one thing. To be tried again, it fails."""

import asyncio
import ipaddress
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from ssl import SSLContext

import httpx2
import msgspec
import standardwebhooks
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.core import notices, wire
from turnkeep.core.notices import Dispatch, Notice
from turnkeep.core.wire import Plain
from turnkeep.services.outward import webhooks
from turnkeep.services.outward.webhooks import Endpoint
from turnkeep.transport.backend import Backend

_WEBHOOK_SECONDS = 15
_CALLS_AT_ONCE = 8
"""To one webhook, so that one which hangs does not fill the worker."""
_ATTEMPTS_FOR_A_WORKFLOW = 7
"""About a minute, in which a workflow that is not there yet may start."""


def undelivered(why: str, *, is_final: bool = False) -> ApplicationError:
    return ApplicationError(
        Plain(why), type="undelivered", non_retryable=is_final, category=ApplicationErrorCategory.BENIGN
    )


@cache
def _trust() -> SSLContext:
    return httpx2.create_ssl_context()


class Dispatches:
    def __init__(self, backend: Backend) -> None:
        self._store = backend.store
        self._unsealed = Client(backend.temporal.service_client, namespace=backend.temporal.namespace)
        self._calls = Counter[str]()

    @activity.defn(name=wire.DELIVER)
    async def deliver(self, dispatch: Dispatch) -> None:
        if dispatch.kind == "webhook" and dispatch.notice:
            await self._call_webhook(dispatch.target, dispatch.notice)
            return
        handle = self._unsealed.get_workflow_handle(dispatch.target)
        try:
            if dispatch.kind == "cancel":
                await handle.cancel()
            else:
                await handle.signal(notices.SIGNAL, msgspec.json.decode(msgspec.json.encode(dispatch.notice)))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            if dispatch.kind == "signal":
                is_final = activity.info().attempt >= _ATTEMPTS_FOR_A_WORKFLOW
                raise undelivered("The workflow to notify is not running.", is_final=is_final) from None

    async def _call_webhook(self, webhook_id: str, notice: Notice) -> None:
        if (endpoint := await self._store.read(webhooks.endpoint, webhook_id)) is None:
            return
        if self._calls[webhook_id] >= _CALLS_AT_ONCE:
            raise undelivered("The webhook has yet to answer earlier calls.")
        self._calls[webhook_id] += 1
        try:
            async with asyncio.timeout(_WEBHOOK_SECONDS):
                status = await _post(endpoint, notice)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:  # its text may hold the address
            raise undelivered(f"The webhook was not reached: {type(error).__name__}") from None
        finally:
            self._calls -= Counter([webhook_id])
        if not httpx2.codes.is_success(status):
            raise undelivered(f"The webhook answered {status}.")


async def _post(endpoint: Endpoint, notice: Notice) -> int:
    if not endpoint.may_be_internal:
        # A name that resolves otherwise a moment later gains nothing: an internal host has no certificate for it.
        found = await asyncio.get_running_loop().getaddrinfo(httpx2.URL(endpoint.url).raw_host.decode(), None)
        if not all(ipaddress.ip_address(address[0]).is_global for *_, address in found):
            raise undelivered("The webhook's address is not public.", is_final=True)
    body = msgspec.json.encode({"type": f"turn.{notice.state}", "timestamp": notice.at, "data": notice})
    now = datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": notice.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(endpoint.secret).sign(notice.id, now, body.decode()),
    }
    async with (
        httpx2.AsyncClient(verify=_trust(), timeout=None, follow_redirects=False) as http,
        http.stream("POST", endpoint.url, content=body, headers=headers) as response,  # its body is never read
    ):
        return response.status_code
