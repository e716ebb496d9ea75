"""`turnkeep ratings`."""

from typing import Annotated

import typer

from turnkeep.cli import values
from turnkeep.cli.command import Call, Cursor, Limit, command, group

commands = group("ratings", "What people think of the agents' answers.")

Agent = Annotated[str | None, typer.Option(help="Only this agent's.")]


@command(commands)
async def totals(
    call: Call,
    agent: Agent = None,
    since: Annotated[str | None, typer.Option(help="The first day.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day.")] = None,
) -> None:
    """Count ratings by agent and day (UTC)."""
    found = await call.session.rating_totals(
        agent=agent, since=values.moment(since), until=values.moment(until, end_of_day=True)
    )
    rows = ((str(each.day), each.agent, each.up, each.down, each.comments) for each in found)
    call.out.table(found, ("day", "agent", "up", "down", "comments"), rows, empty="No ratings.")


@command(commands)
async def comments(call: Call, agent: Agent = None, limit: Limit = 50, cursor: Cursor = None) -> None:
    """List the turns that have a comment. To read one: conversation ratings CHAT"""
    page = await call.session.commented_turns(agent=agent, limit=limit, cursor=cursor)
    rows = ((each.at, each.agent, each.chat_id, each.turn_id) for each in page.rows)
    call.out.table(page, ("at", "agent", "chat", "turn"), rows, empty="No comments.")
