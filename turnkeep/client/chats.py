"""The way in for a trusted service: one that holds the root key and the database, and says whom it acts for."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace
from temporalio.client import Client

from turnkeep.client.admin import Admin
from turnkeep.client.session import Session
from turnkeep.core import limits
from turnkeep.core.access import Role
from turnkeep.core.commands import Actor, checked_actor
from turnkeep.core.privacy import Swept
from turnkeep.services.access import members, tenants
from turnkeep.services.privacy import rotation
from turnkeep.settings import Settings
from turnkeep.transport.backend import Backend, open_backend
from turnkeep.transport.moving import Mover
from turnkeep.transport.sweep import Sweeper


async def add_if_new(backend: Backend, person: Actor, role: Role) -> None:
    person = checked_actor(person)
    if not await backend.store.read(members.is_known, person):
        await backend.store.write(members.add_on_sign_in, person, role)


class Tenant(Admin):
    """One tenant, administered with the operator's own authority."""

    @property
    def name(self) -> str:
        return self.actor.tenant

    def as_person(self, name: str) -> Session:
        return Session(self._backend, replace(self.actor, kind="person", name=name))

    async def sign_in(self, name: str, *, role: Role = "guest") -> Session:
        """As `as_person`, but someone who is new is first added with this role and the content permission.

        It changes nobody who exists, and raises `NotFound` for someone who was removed.
        """
        person = self.as_person(name)
        await add_if_new(self._backend, person.actor, limits.choice("role of a new person", role, members.NEW_PEOPLE))
        return person

    def as_service(self, name: str) -> Session:
        return Session(self._backend, replace(self.actor, kind="service", name=name))

    def as_operator(self) -> Session:
        """The operator's service: an admin with the content permission, who owns no chats."""
        return Session(self._backend, self.actor)


class Chats:
    def __init__(self, backend: Backend, *, via: str = "") -> None:
        self.backend, self._via = backend, via

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, settings: Settings | None = None, *, via: str = "", temporal: Client | None = None
    ) -> AsyncIterator["Chats"]:
        """Settings come from the environment unless given. `via` names the interface in the audit log.

        Pass `temporal` to share the connection of a client that you have. It is not changed.
        """
        async with open_backend(settings or Settings.from_env(), temporal) as backend:
            yield cls(backend, via=via)

    def tenant(self, name: str) -> Tenant:
        return Tenant(self.backend, Actor(name, "operator", "operator", self._via))

    async def tenants(self) -> list[str]:
        return await self.backend.store.read(tenants.names)

    async def sweep(self, progress: Callable[[Swept], object] | None = None) -> Swept:
        """Sweeper every tenant now, in this process. `progress` is given the totals after each batch."""
        return await Sweeper(self.backend, progress).run()

    async def move_queue(self, source: str) -> int:
        """Move another task queue's chats and lists to this client's. Returns the number of chats."""
        return await Mover(self.backend).move_queue(source)

    async def move_chat(self, chat_id: str) -> None:
        """Move one chat to this client's task queue."""
        await Mover(self.backend).move_chat(chat_id.strip().lower())

    async def rotate_root_key(self) -> None:
        """Rewrap with the first root key all that the others wrap, while chats run."""
        await rotation.rotate_root(self.backend.store, self._via)
