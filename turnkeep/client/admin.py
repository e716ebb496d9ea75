"""A tenant's settings, members and audit log."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal, TypedDict, Unpack

from turnkeep.client.privacy import Privacy
from turnkeep.core.access import Deleters, Role
from turnkeep.core.commands import Actor, checked_actor
from turnkeep.core.notices import NewWebhook, Webhook
from turnkeep.core.refusals import Invalid
from turnkeep.core.views import AuditRecord, Member, NewToken, Page, TenantSettings, Token
from turnkeep.services.access import audit, members, tenants, tokens
from turnkeep.services.outward import webhooks
from turnkeep.transport.backend import Backend


class Changes(TypedDict, total=False):
    retention: timedelta | None
    log_retention: timedelta | None
    titles: Literal["opening", "model"]
    read_notices: bool
    reason_readers: Literal["operators", "everyone"]
    deleters: Deleters
    own_key: bool
    max_running_turns: int | None
    turns_per_minute: int | None
    guest_turns_per_minute: int | None
    daily_spending: Decimal | float | None


class Admin(Privacy):
    def __init__(self, backend: Backend, actor: Actor) -> None:
        self.actor = checked_actor(actor)
        self._backend, self._store = backend, backend.store

    async def configure(self, **changes: Unpack[Changes]) -> TenantSettings:
        """Create the tenant, or change it. Settings that are left out stay as they are."""
        if unknown := changes.keys() - Changes.__annotations__.keys():
            raise Invalid(f"There is no setting {min(unknown)!r}. Choose from: {', '.join(Changes.__annotations__)}.")
        return await self._store.write(tenants.configure, self.actor, changes)

    async def settings(self) -> TenantSettings:
        return await self._store.read(tenants.settings, self.actor)

    async def put_person(
        self, name: str, *, role: Role = "member", content: bool = False, teams: Sequence[str] = ()
    ) -> None:
        """Create a person, or replace their role, permission and teams. A team is created when first named."""
        if isinstance(teams, str | bytes) or not isinstance(teams, Iterable):
            raise Invalid("Teams are a list of names, not one value.")
        person = Member(name=name, kind="person", role=role, content=content, teams=list(teams))
        await self._store.write(members.put, self.actor, person)

    async def put_service(
        self, name: str, *, role: Role = "member", content: bool = False, provider: str | None = None
    ) -> None:
        """With `provider` it is a chat binding, trusted to say which user of that provider is speaking."""
        service = Member(name=name, kind="service", role=role, content=content, provider=provider)
        await self._store.write(members.put, self.actor, service)

    async def put_team(self, name: str) -> None:
        await self._store.write(members.put_team, self.actor, name)

    async def remove_person(self, name: str) -> None:
        await self._remove("person", name)

    async def remove_team(self, name: str) -> None:
        await self._remove("team", name)

    async def remove_service(self, name: str) -> None:
        await self._remove("service", name)

    async def _remove(self, kind: members.Kind, name: str) -> None:
        member_id = await self._store.write(members.remove, self.actor, kind, name)
        await self._backend.ledger.copy_soon()
        if kind != "service":
            await self._backend.lists.discard(member_id)

    async def people(self, *, limit: int = 200, cursor: str | None = None) -> Page[Member]:
        return await self._store.read(members.page, self.actor, "person", limit, cursor)

    async def services(self, *, limit: int = 200, cursor: str | None = None) -> Page[Member]:
        return await self._store.read(members.page, self.actor, "service", limit, cursor)

    async def teams(self, *, limit: int = 200, cursor: str | None = None) -> Page[str]:
        return await self._store.read(members.team_names, self.actor, limit, cursor)

    async def map_identity(self, provider: str, user_id: str, *, person: str) -> None:
        await self._store.write(members.map_identity, self.actor, provider, user_id, person)

    async def unmap_identity(self, provider: str, user_id: str) -> None:
        await self._store.write(members.map_identity, self.actor, provider, user_id, None)

    async def create_token(
        self,
        *,
        person: str | None = None,
        service: str | None = None,
        label: str = "",
        expires: timedelta | None = None,
    ) -> NewToken:
        """A token with which to act as one member over HTTP. Its `secret` cannot be had again."""
        if person is not None and service is None:
            return await self._store.write(tokens.create, self.actor, "person", person, label, expires)
        if service is not None and person is None:
            return await self._store.write(tokens.create, self.actor, "service", service, label, expires)
        raise Invalid("A token is for one member. Name one person or one service.")

    async def tokens(self, *, limit: int = 200, cursor: str | None = None) -> Page[Token]:
        return await self._store.read(tokens.page, self.actor, limit, cursor)

    async def revoke_token(self, token_id: str) -> None:
        await self._store.write(tokens.revoke, self.actor, token_id)
        await self._backend.ledger.copy_soon()

    async def add_webhook(self, url: str) -> NewWebhook:
        """Have an address told when a turn ends, comes to wait or is refused. Its `secret` cannot be had again."""
        return await self._store.write(webhooks.add, self.actor, url)

    async def webhooks(self) -> list[Webhook]:
        return await self._store.read(webhooks.of_tenant, self.actor)

    async def remove_webhook(self, webhook_id: str) -> None:
        await self._store.write(webhooks.remove, self.actor, webhook_id)

    async def audit(
        self,
        *,
        chat: str | None = None,
        event: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page[AuditRecord]:
        """The audit log, newest first. Reasons are content, and need the content permission."""
        return await self._store.read(
            audit.page, self.actor, chat_id=chat, event=event, since=since, until=until, limit=limit, cursor=cursor
        )
