"""`turnkeep people`, `services`, `teams` and `identities`."""

from typing import Annotated, cast

import typer

from turnkeep.cli.command import Call, Cursor, Limit, command, group
from turnkeep.core.access import ROLES, Role

commands = typer.Typer()
people = group("people", "A tenant's people.", within=commands)
services = group("services", "A tenant's apps and chat bindings.", within=commands)
teams = group("teams", "A tenant's teams. People join them with `people put --team`.", within=commands)
identities = group("identities", "Outside chat identities, such as Slack's, that act as people.", within=commands)

Name = Annotated[str, typer.Argument()]
RoleName = Annotated[str, typer.Option(metavar="|".join(ROLES), help="What they may do.")]
Content = Annotated[bool, typer.Option(help="The content permission, to read what is open to them.")]
Provider = Annotated[str, typer.Argument(help="Such as slack.")]
UserId = Annotated[str, typer.Argument(help="The user's ID with that provider.")]


@command(people, "list")
async def list_people(call: Call, limit: Limit = 200, cursor: Cursor = None) -> None:
    """List people."""
    page = await call.admin.people(limit=limit, cursor=cursor)
    rows = ((row.name, row.role, row.content, row.teams) for row in page.rows)
    call.out.table(page, ("name", "role", "content", "teams"), rows, empty="No people.")


@command(people, "put")
async def put_person(
    call: Call,
    name: Name,
    role: RoleName = "member",
    content: Content = False,
    team: Annotated[list[str] | None, typer.Option(help="A team that they are in. Repeat it for more.")] = None,
) -> None:
    """Create a person, or replace their role, permission and teams."""
    await call.admin.put_person(name, role=cast(Role, role), content=content, teams=team or ())
    call.out.record({"name": name, "role": role, "content": content, "teams": team or []})


@command(people, "remove")
async def remove_person(call: Call, name: Name) -> None:
    """Remove a person. A later one of the same name inherits nothing."""
    await call.admin.remove_person(name)
    call.out.done(f"Removed {name}.")


@command(services, "list")
async def list_services(call: Call, limit: Limit = 200, cursor: Cursor = None) -> None:
    """List services."""
    page = await call.admin.services(limit=limit, cursor=cursor)
    rows = ((row.name, row.role, row.content, row.provider) for row in page.rows)
    call.out.table(page, ("name", "role", "content", "provider"), rows, empty="No services.")


@command(services, "put")
async def put_service(
    call: Call,
    name: Name,
    role: RoleName = "member",
    content: Content = False,
    provider: Annotated[str | None, typer.Option(help="For a chat binding: whose users it speaks for.")] = None,
) -> None:
    """Create a service, or replace its role and permission."""
    await call.admin.put_service(name, role=cast(Role, role), content=content, provider=provider)
    call.out.record({"name": name, "role": role, "content": content, "provider": provider})


@command(services, "remove")
async def remove_service(call: Call, name: Name) -> None:
    """Remove a service."""
    await call.admin.remove_service(name)
    call.out.done(f"Removed {name}.")


@command(teams, "list")
async def list_teams(call: Call, limit: Limit = 200, cursor: Cursor = None) -> None:
    """List teams."""
    page = await call.admin.teams(limit=limit, cursor=cursor)
    call.out.table(page, ("name",), ([name] for name in page.rows), empty="No teams.")


@command(teams, "put")
async def put_team(call: Call, name: Name) -> None:
    """Create a team."""
    await call.admin.put_team(name)
    call.out.done(f"There is a team {name}.")


@command(teams, "remove")
async def remove_team(call: Call, name: Name) -> None:
    """Remove a team, and with it the shares that it had."""
    await call.admin.remove_team(name)
    call.out.done(f"Removed {name}.")


@command(identities, "map")
async def map_identity(
    call: Call, provider: Provider, user_id: UserId, person: Annotated[str, typer.Option(help="Whom it acts as.")]
) -> None:
    """Let an outside identity act as a person."""
    await call.admin.map_identity(provider, user_id, person=person)
    call.out.done(f"{user_id} of {provider} acts as {person}.")


@command(identities, "unmap")
async def unmap_identity(call: Call, provider: Provider, user_id: UserId) -> None:
    """End a mapping."""
    await call.admin.unmap_identity(provider, user_id)
    call.out.done(f"{user_id} of {provider} acts as nobody.")
