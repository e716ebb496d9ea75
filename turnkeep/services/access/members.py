"""People, services, teams and outside identities. All refer to a member by an ID that is never used again."""

import uuid
from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import replace
from sqlalchemy import bindparam, delete, or_, select, update

from turnkeep.core import access, limits
from turnkeep.core.access import Caller, Role
from turnkeep.core.access_context import AccessContext
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import LINK_PREFIX, Actor
from turnkeep.core.ledger import Entry
from turnkeep.core.records import AuditEvent, MemberRow, TenantRow
from turnkeep.core.refusals import Invalid, NotFound, no_such_member
from turnkeep.core.views import Member, Page
from turnkeep.services.access import audit, tenants
from turnkeep.services.access.changes import note_access_change
from turnkeep.services.access.context import OPERATOR, load_access
from turnkeep.services.privacy import holds, ledger
from turnkeep.store import paging, tables
from turnkeep.store.rows import MEMBER
from turnkeep.store.tables import chats, identities, members, memberships, removed_people, shares
from turnkeep.store.transaction import Tx, runs_on_loop

Kind = Literal["person", "service", "team"]
NEW_PEOPLE: tuple[Role, ...] = ("guest", "member")
"""The roles that signing in can give."""

_WITH_ID = select(*MEMBER.columns).where(members.c.id == bindparam("id"))
_NAMED = select(*MEMBER.columns).where(
    *(members.c[column] == bindparam(column) for column in ("tenant_id", "kind", "name"))
)


def find(tx: Tx, tenant: TenantRow, kind: Kind, name: str) -> MemberRow | None:
    row = tx.one(_NAMED, tenant_id=tenant.id, kind=kind, name=limits.name(f"{kind}'s name", name))
    return MEMBER.maybe(row)


def get(tx: Tx, tenant: TenantRow, kind: Kind, name: str) -> MemberRow:
    if member := find(tx, tenant, kind, name):
        return member
    raise no_such_member(kind, name)


def to_administer(tx: Tx, context: AccessContext, kind: Kind, name: str) -> MemberRow:
    """Staff are told first if there is no such member. A guest's refusal is the same for any name."""
    member = get(tx, context.require(access.SEE_TENANT).tenant, kind, name)
    context.require(access.ADMINISTER)
    return member


def with_teams(tx: Tx, context: AccessContext, catalog: Catalog) -> AccessContext:
    """With the caller's teams, if the catalog has a use for them."""
    return replace(context, caller=in_teams(tx, context.caller)) if catalog.names_teams else context


def in_teams(tx: Tx, caller: Caller) -> Caller:
    return replace(caller, teams=frozenset(_teams_of(tx, [caller.id]).get(caller.id, ())))


def was_removed(tx: Tx, tenant: TenantRow, name: str) -> bool:
    barred = removed_people.c.name.in_((name, _name_id(tx, tenant, name)))
    return tx.one(select(removed_people).filter_by(tenant_id=tenant.id).where(barred).limit(1)) is not None


def _name_id(tx: Tx, tenant: TenantRow, name: str) -> str:
    """Stands for a person's name in the ledger, so that they stay barred in a backup that is older than they are."""
    return str(uuid.UUID(bytes=tx.key(tenant.records_key_id).digest(f"removed\n{name}".encode())[:16]))


@runs_on_loop
def is_known(tx: Tx, actor: Actor) -> bool:
    try:
        load_access(tx, actor)
    except NotFound:
        return False
    return True


def add_on_sign_in(tx: Tx, actor: Actor, role: Role) -> None:
    """Make a person who is new. It leaves one who exists as they are, and refuses one who was removed."""
    context = load_access(tx, Actor(actor.tenant, "operator", OPERATOR.name))
    person = MemberRow(str(uuid.uuid4()), context.tenant.id, "person", actor.name, role, content=True)
    if not tx.insert_new(members, person):
        return
    if was_removed(tx, context.tenant, person.name):  # after the insert, which waits for a removal that is under way
        raise no_such_member("person", person.name)
    tx.create_key(person.id, "list", context.tenant.id, tenants.wrapping_key(tx, context.tenant))
    facts: dict[str, Any] = {"role": role, "content": True, "teams": [], "provider": None, "signed_in": True}
    audit.record(tx, load_access(tx, actor), "member.changed", kind="person", name=person.name, **facts)


def _find_or_create(tx: Tx, context: AccessContext, kind: Kind, name: str) -> tuple[MemberRow, bool]:
    """The member, and whether it is new."""
    member = MemberRow(str(uuid.uuid4()), context.tenant.id, kind, limits.name(f"{kind}'s name", name))
    if not tx.insert_new(members, member):
        return get(tx, context.tenant, kind, name), False
    if kind != "service":
        tx.create_key(member.id, "list", context.tenant.id, tenants.wrapping_key(tx, context.tenant))
    if kind == "team":
        audit.record(tx, context, "team.created", name=member.name)
    return member, True


def put_team(tx: Tx, actor: Actor, name: str) -> None:
    _find_or_create(tx, load_access(tx, actor).require(access.ADMINISTER), "team", name)


def put(tx: Tx, actor: Actor, wanted: Member) -> None:
    """Create a person or a service, or replace their role, permission and teams. They keep their chats."""
    role, content = limits.choice("role", wanted.role, access.ROLES), limits.flag("content", wanted.content)
    if role == "guest" and wanted.kind != "person":
        raise Invalid("Only a person can be a guest. Give the service another role.")
    provider = _provider(wanted.provider) if wanted.provider is not None else None
    team_names = sorted({limits.name("team's name", name) for name in wanted.teams})
    context = load_access(tx, actor).require(access.ADMINISTER)
    member, is_new = _find_or_create(tx, context, wanted.kind, wanted.name)
    rights = {"role": role, "content": content, "provider": provider}
    before = tx.one(select(*(members.c[name] for name in rights)).filter_by(id=member.id).with_for_update())
    tx.run(update(members).where(members.c.id == member.id).values(rights))
    teams = {team.id: team.name for team, _ in (_find_or_create(tx, context, "team", name) for name in team_names)}
    former_teams = tx.scalars(delete(memberships).filter_by(person_id=member.id).returning(memberships.c.team_id))
    tx.put(memberships, [{"person_id": member.id, "team_id": team_id} for team_id in teams])
    if not is_new and (before and before._asdict(), set(former_teams)) != (rights, set(teams)):
        note_access_change(tx, context.tenant.id)
    facts: dict[str, Any] = {"role": role, "content": content, "teams": list(teams.values()), "provider": provider}
    audit.record(tx, context, "member.changed", kind=member.kind, name=member.name, **facts)


def remove(tx: Tx, actor: Actor, kind: Kind, name: str) -> str:
    """Returns the ID that the member had. Their chats stay, open to those they were shared with."""
    context = load_access(tx, actor)
    member = to_administer(tx, context, kind, name)
    holds.lock_tenant(tx, actor.tenant)
    barred = [_name_id(tx, context.tenant, member.name)] if kind == "person" else []
    ledger.record(tx, member.tenant_id, "removal", "member", [member.id, *barred])
    _remove(tx, context, member)
    return member.id


def remove_again(tx: Tx, context: AccessContext, entry: Entry) -> None:
    """In a restored database, which may lack the member."""
    member_id, *barred = entry.targets
    if member := MEMBER.maybe(tx.one(_WITH_ID, id=member_id)):
        _remove(tx, context, member)
    else:
        tx.put(removed_people, [{"tenant_id": entry.tenant_id, "name": name_id} for name_id in barred])


def _remove(tx: Tx, context: AccessContext, member: MemberRow) -> None:
    kind = member.kind
    note_access_change(tx, member.tenant_id)
    tx.run(delete(memberships).where(or_(memberships.c.person_id == member.id, memberships.c.team_id == member.id)))
    for column in (
        shares.c.grantee_id,
        tables.list_rows.c.list_id,
        tables.list_stamps.c.list_id,
        tables.tokens.c.member_id,
        tables.payloads.c.key_id,
        identities.c.person_id,
        members.c.id,
    ):
        tx.run(delete(column.table).where(column == member.id))
    if kind == "person":
        tx.put(removed_people, [{"tenant_id": member.tenant_id, "name": member.name}])
        # Nobody could revoke their links.
        owned = select(chats.c.id).filter_by(tenant_id=member.tenant_id, owner=member.name, owner_id=member.id)
        tx.run(delete(shares).where(shares.c.chat_id.in_(owned), shares.c.grantee_id.startswith(LINK_PREFIX)))
    tx.run(update(tables.keys).where(tables.keys.c.id == member.id).values(wrapped=None, parent_id=None))
    audit.record(tx, context, "team.removed" if kind == "team" else "member.removed", kind=kind, name=member.name)


def is_removed(tx: Tx, member_id: str) -> bool:
    return member_id != OPERATOR.id and not tx.one(_WITH_ID, id=member_id)


def page(tx: Tx, actor: Actor, kind: Literal["person", "service"], limit: int, cursor: str | None) -> Page[Member]:
    found = _page(tx, load_access(tx, actor).require(access.ADMINISTER), kind, limit, cursor)
    teams = _teams_of(tx, [member.id for member in found.rows])
    return Page([_view(member, teams.get(member.id, [])) for member in found.rows], found.cursor)


def team_names(tx: Tx, actor: Actor, limit: int, cursor: str | None) -> Page[str]:
    found = _page(tx, load_access(tx, actor).require(access.SEE_TENANT), "team", limit, cursor)
    return Page([team.name for team in found.rows], found.cursor)


def me(tx: Tx, actor: Actor) -> Member:
    caller = load_access(tx, actor).caller
    row = tx.one(_WITH_ID, id=caller.id)  # the operator has none
    member = MEMBER.maybe(row) or MemberRow(caller.id, "", "service", caller.name, caller.role, caller.content)
    return _view(member, [] if caller.is_guest else _teams_of(tx, [caller.id]).get(caller.id, []))


def _page(tx: Tx, context: AccessContext, kind: Kind, limit: int, cursor: str | None) -> Page[MemberRow]:
    query = select(*MEMBER.columns).where(members.c.tenant_id == context.tenant.id, members.c.kind == kind)
    return paging.page(tx, query, [members.c.name], limit, cursor, MEMBER.of)


def _teams_of(tx: Tx, person_ids: Sequence[str]) -> dict[str, list[str]]:
    query = select(memberships.c.person_id, members.c.name).join(members, members.c.id == memberships.c.team_id)
    teams: dict[str, list[str]] = {}
    for person_id, team in tx.all(query.where(memberships.c.person_id.in_(person_ids)).order_by(members.c.name)):
        teams.setdefault(person_id, []).append(team)
    return teams


def _view(member: MemberRow, teams: list[str]) -> Member:
    return Member(
        name=member.name,
        kind="person" if member.kind == "person" else "service",
        role=member.role,
        content=bool(member.content),
        teams=teams,
        provider=member.provider,
    )


def _provider(name: str) -> str:
    return limits.name("provider", name).casefold()


def map_identity(tx: Tx, actor: Actor, provider: str, user_id: str, person: str | None) -> None:
    """With no person, the mapping is removed."""
    identity = {"provider": _provider(provider), "user_id": limits.name("outside user ID", user_id)}
    context = load_access(tx, actor)
    member = None if person is None else to_administer(tx, context, "person", person)
    context.require(access.ADMINISTER)
    if member:
        tx.put(
            identities, [{"tenant_id": context.tenant.id, **identity, "person_id": member.id}], replace=("person_id",)
        )
    elif not tx.run(delete(identities).filter_by(tenant_id=context.tenant.id, **identity)):
        raise NotFound("That identity is mapped to nobody. Check the provider and the user ID.")
    note_access_change(tx, context.tenant.id)
    event: AuditEvent = "identity.mapped" if member else "identity.unmapped"
    audit.record(
        tx, context, event, provider=identity["provider"], user_id=identity["user_id"], person=member and member.name
    )
