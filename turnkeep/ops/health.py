"""Whether a process can do its work now."""

import asyncio
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeNamespaceResponse
from temporalio.client import Client

from turnkeep.core.wire import SYSTEM_KEY
from turnkeep.store.transaction import Tx
from turnkeep.transport.backend import Backend

CHECK_SECONDS = 3


async def describe_namespace(temporal: Client) -> DescribeNamespaceResponse:
    """Unlike gRPC's health check, this needs the right namespace and credentials."""
    request = DescribeNamespaceRequest(namespace=temporal.namespace)
    return await temporal.workflow_service.describe_namespace(
        request, retry=True, timeout=timedelta(seconds=CHECK_SECONDS)
    )


async def readiness(backend: Backend) -> dict[str, bool]:
    """It is shown to anyone, so it gives no cause: `turnkeep doctor` does."""
    checks = {
        "database": backend.store.read(Tx.key_record, SYSTEM_KEY),
        "temporal": describe_namespace(backend.temporal),
    }
    timed = (asyncio.wait_for(check, CHECK_SECONDS) for check in checks.values())
    results = await asyncio.gather(*timed, return_exceptions=True)
    return {name: not isinstance(result, BaseException) for name, result in zip(checks, results, strict=True)}
