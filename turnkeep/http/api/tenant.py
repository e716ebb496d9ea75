"""The caller, and what their tenant offers."""

from msgspec.structs import asdict

from turnkeep.core.catalog import Entry
from turnkeep.core.views import Member, Page
from turnkeep.http.api.inputs import Cursor, Limit, Me
from turnkeep.http.api.routes import Routes

routes = Routes("tenant")


class Caller(Member, frozen=True, kw_only=True):
    tenant: str


@routes("GET", "/me")
async def get_me(me: Me) -> Caller:
    """Whose token this is, and their role now."""
    return Caller(**asdict(await me.me()), tenant=me.actor.tenant)


@routes("GET", "/agents")
async def list_agents(me: Me) -> list[Entry]:
    """The agents and flows that workers offer."""
    return await me.agents()


@routes("GET", "/teams")
async def list_teams(me: Me, limit: Limit = 200, cursor: Cursor = None) -> Page[str]:
    """The names of the teams with which a chat can be shared."""
    return await me.admin.teams(limit=limit, cursor=cursor)
