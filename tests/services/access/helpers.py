import pytest

from turnkeep.core import wire
from turnkeep.services.access import members
from turnkeep.services.access.context import load_access

on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgres"])


async def refusal(attempt):
    """The code with which an awaitable is refused, or None."""
    try:
        await attempt
    except Exception as error:
        if not hasattr(error, "code"):
            raise
        return error.code
    return None


async def every_row(fetch, **options):
    """Follow a listing's cursor to its end. Every page but the last must be full, and the last not empty."""
    pages = [await fetch(**options)]
    while pages[-1].cursor:
        assert len(pages[-1].rows) == options["limit"]
        pages.append(await fetch(**options, cursor=pages[-1].cursor))
        assert pages[-1].rows
    return [row for page in pages for row in page.rows]


async def listed(session, *, limit=200, **filters):
    return [row.id for row in await every_row(session.list, limit=limit, **filters)]


async def list_workflow(system, tenant, name, kind="person"):
    store = system.chats.backend.store
    member = await store.read(lambda tx: members.get(tx, load_access(tx, tenant.actor).tenant, kind, name))
    return system.temporal.get_workflow_handle(wire.list_workflow(member.id))
