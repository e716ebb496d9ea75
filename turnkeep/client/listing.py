"""One page of a person's list: their own workflow's rows merged with their teams', checked against the store."""

import asyncio

from msgspec.structs import replace

from turnkeep.core import cursors
from turnkeep.core.commands import Actor
from turnkeep.core.listing import CheckedPlace, Place, Query, merged
from turnkeep.core.views import ListRow, Page
from turnkeep.services.lists import listed
from turnkeep.transport.backend import Backend

_MOST_PLACES = 800  # keeps a query's answer small enough to travel inline


async def list_page(backend: Backend, actor: Actor, wanted: Query, cursor: str | None) -> Page[ListRow]:
    before: Place | None = cursors.decode(cursor, CheckedPlace)
    mine = await backend.store.read(listed.of_caller, actor)
    await asyncio.gather(
        *(backend.lists.publish(list_id, changes) for list_id, changes in mine.pending.items() if changes)
    )
    # One row more than a page tells whether another page follows.
    query = replace(wanted, limit=wanted.limit + 1, own_only=mine.own_only, before=before)
    shown: dict[str, tuple[Place, ListRow]] = {}
    while len(shown) <= wanted.limit:
        own, *teams = await asyncio.gather(*(backend.lists.page(list_id, query) for list_id in mine.pending))
        places = merged(own, teams, query.limit)
        for place, row in await backend.store.read(listed.rows, actor, places) if places else ():
            shown.setdefault(row.id, (place, row))
        if len(places) < query.limit:
            break
        query = replace(query, limit=min(2 * query.limit, _MOST_PLACES), before=places[-1][0])
    page = list(shown.values())[: wanted.limit]
    return Page([row for _, row in page], cursors.encode(page[-1][0]) if len(shown) > wanted.limit else None)
