"""The search attributes by which operators find chats."""

import asyncio
import logging

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client
from temporalio.service import RPCError

from turnkeep.core.wire import SEARCH_ATTRIBUTES

logger = logging.getLogger("turnkeep")

_FIRST_PAUSE, _LONGEST_PAUSE = 1, 60


async def are_registered(temporal: Client) -> bool:
    """Asked through a search, which a worker may make even where it may not list attributes."""
    try:
        await temporal.count_workflows(" AND ".join(f"{name} = ''" for name in SEARCH_ATTRIBUTES))
    except RPCError:
        return False
    return True


class SearchAttributes:
    def __init__(self, temporal: Client) -> None:
        self._temporal = temporal
        self.are_usable = False
        """Whether workflows can set them. Setting one that is not registered would wedge a workflow."""

    async def register(self) -> None:
        if not await are_registered(self._temporal):
            keywords = dict.fromkeys(SEARCH_ATTRIBUTES, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
            request = AddSearchAttributesRequest(namespace=self._temporal.namespace, search_attributes=keywords)
            try:
                await self._temporal.operator_service.add_search_attributes(request, retry=True)
            except RPCError as error:
                names = ", ".join(keywords)
                logger.warning("Chats cannot be searched until %s are registered: %s", names, error.message)
        self.are_usable = await are_registered(self._temporal)

    async def keep_checking(self) -> None:
        """A worker's background job. A production server shows an attribute only some time after it is registered."""
        pause: float = _FIRST_PAUSE
        while not self.are_usable:
            await asyncio.sleep(pause)
            self.are_usable, pause = await are_registered(self._temporal), min(1.2 * pause, _LONGEST_PAUSE)
