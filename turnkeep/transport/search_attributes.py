"""The search attributes by which operators find chats."""

import logging

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client
from temporalio.service import RPCError

from turnkeep.core.wire import SEARCH_ATTRIBUTES

logger = logging.getLogger("turnkeep")


async def are_registered(temporal: Client) -> bool:
    """Asked through a search, which a worker may make even where it may not list attributes."""
    try:
        await temporal.count_workflows(" AND ".join(f"{name} = ''" for name in SEARCH_ATTRIBUTES))
    except RPCError:
        return False
    return True


async def register(temporal: Client) -> bool:
    """Returns whether workflows can set them. Setting one that is not registered would wedge a workflow."""
    if await are_registered(temporal):
        return True
    keywords = dict.fromkeys(SEARCH_ATTRIBUTES, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
    try:
        request = AddSearchAttributesRequest(namespace=temporal.namespace, search_attributes=keywords)
        await temporal.operator_service.add_search_attributes(request)
    except RPCError as error:
        logger.warning("Chats cannot be searched until %s are registered: %s", ", ".join(keywords), error.message)
    return await are_registered(temporal)
