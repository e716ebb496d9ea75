"""One page of a person's list: their own workflow's rows merged with their teams' from the store, and checked."""

import asyncio

from msgspec.structs import replace

from turnkeep.core import cursors
from turnkeep.core.commands import Actor
from turnkeep.core.listing import CheckedPlace, Place, Query, merged
from turnkeep.core.views import ListRow, Page
from turnkeep.services.lists import listed, teams
from turnkeep.transport.backend import Backend

_MOST_PLACES = 800  # keeps a query's answer small enough to travel inline


async def _places(backend: Backend, person_id: str, query: Query) -> list[tuple[Place, bool]]:
    own = backend.lists.page(person_id, query)
    if query.own_only or query.archived:
        return merged(await own, [], query.limit)
    return merged(*await asyncio.gather(own, backend.store.read(teams.places, person_id, query)), query.limit)


async def list_page(backend: Backend, actor: Actor, wanted: Query, cursor: str | None) -> Page[ListRow]:
    before: Place | None = cursors.decode(cursor, CheckedPlace)
    mine = await backend.store.read(listed.of_caller, actor)
    await backend.lists.publish(mine.id, mine.pending)
    # One row more than a page tells whether another page follows.
    query = replace(wanted, limit=wanted.limit + 1, own_only=mine.own_only, before=before)
    shown: dict[str, tuple[Place, ListRow]] = {}
    while len(shown) <= wanted.limit:
        places = await _places(backend, mine.id, query)
        for place, row in await backend.store.read(listed.rows, actor, places) if places else ():
            if not wanted.agent or row.agent.casefold() == wanted.agent.casefold():  # as this caller is shown it
                shown.setdefault(row.id, (place, row))
        if len(places) < query.limit:
            break
        query = replace(query, limit=min(2 * query.limit, _MOST_PLACES), before=places[-1][0])
    page = list(shown.values())[: wanted.limit]
    return Page([row for _, row in page], cursors.encode(page[-1][0]) if len(shown) > wanted.limit else None)
