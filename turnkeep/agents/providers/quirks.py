"""What servers have refused, so that each is asked for it once and not in every turn."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from cachetools import TTLCache

from turnkeep.agents.providers.faults import cannot_stream, refuses

Result = TypeVar("Result")


class Extras(NamedTuple):
    """What turnkeep adds to a request that the agent alone would send."""

    stream: bool = True
    store_off: bool = False


class Quirks:
    def __init__(self) -> None:
        self._accepted: TTLCache[object, Extras] = TTLCache(1000, 3600)

    async def request(self, server: object, wanted: Extras, send: Callable[[Extras], Awaitable[Result]]) -> Result:
        """Send a request, leaving out whichever extras the server refuses."""
        extras = Extras(*map(min, wanted, self._accepted.get(server, wanted)))
        learnt = False
        while True:
            try:
                result = await send(extras)
            except Exception as error:
                if extras.store_off and refuses(error, "store"):
                    extras = extras._replace(store_off=False)
                elif extras.stream and cannot_stream(error):
                    extras = extras._replace(stream=False)
                else:
                    raise
                learnt = True
            else:
                if learnt:
                    self._accepted[server] = extras
                return result
