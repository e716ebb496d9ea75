"""The demo's tenant and people."""

from contextlib import suppress
from typing import TYPE_CHECKING

from turnkeep.core.access import Role
from turnkeep.core.refusals import NotFound

if TYPE_CHECKING:
    from turnkeep.client.chats import Chats, Tenant

TENANT, TEAM = "acme", "support"
PEOPLE: dict[str, Role] = {"kim": "member", "lee": "member", "olga": "operator", "ada": "admin", "gus": "guest"}
"""All hold the content permission, and the members are in the team."""


async def demo_tenant(chats: "Chats", name: str = TENANT) -> "Tenant":
    """Create the tenant with its people. One that exists is left as it is."""
    tenant = chats.tenant(name)
    if name not in await chats.tenants():
        await tenant.configure()
        for person, role in PEOPLE.items():
            await tenant.put_person(person, role=role, content=True, teams=[TEAM] if role == "member" else [])
    return tenant


async def demo_people(tenant: "Tenant") -> dict[str, Role]:
    """Those of them whom the tenant has, with their present roles."""
    found = {}
    for person in PEOPLE:
        with suppress(NotFound):
            found[person] = (await tenant.as_person(person).me()).role
    return found
