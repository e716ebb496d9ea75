"""The demo's tenant and people."""

from typing import TYPE_CHECKING

from turnkeep.core.access import Role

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
