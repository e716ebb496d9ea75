"""Shares and links."""

from typing import Annotated

import typer

from turnkeep.cli.command import Call, ChatId, command

commands = typer.Typer()

Person = Annotated[str | None, typer.Option(help="A person's name.")]
Team = Annotated[str | None, typer.Option(help="A team's name.")]


@command(commands, signal=True)
async def share(call: Call, chat: ChatId, person: Person = None, team: Team = None) -> None:
    """Let a person or a team read, continue, stop and fork your chat."""
    call.report(await call.session.chat(chat).share(person=person, team=team), f"Shared with {person or team}.")


@command(commands)
async def link(call: Call, chat: ChatId) -> None:
    """Make a secret with which members can read your chat: `get CHAT --link SECRET`."""
    call.out.record(await call.session.chat(chat).create_link())
    call.out.note("The secret is shown this once. To revoke it: unshare --link ID")


@command(commands, signal=True)
async def unshare(
    call: Call,
    chat: ChatId,
    person: Person = None,
    team: Team = None,
    link: Annotated[str | None, typer.Option(help="A link's ID or secret.")] = None,
) -> None:
    """End a share, or revoke a link."""
    call.report(await call.session.chat(chat).unshare(person=person, team=team, link=link), "Unshared.")


@command(commands)
async def shares(call: Call, chat: ChatId) -> None:
    """List who your chat is shared with, and its links."""
    found = await call.session.chat(chat).shares()
    rows = ((each.kind, each.name, each.created_at) for each in found)
    call.out.table(found, ("kind", "name", "since"), rows, empty="It is shared with nobody.")
