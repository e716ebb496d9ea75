"""`turnkeep audit`."""

from typing import Annotated

import typer

from turnkeep.cli import values
from turnkeep.cli.command import Call, Cursor, Limit, command

commands = typer.Typer()


@command(commands)
async def audit(
    call: Call,
    chat: Annotated[str | None, typer.Option(help="Only this chat's records.")] = None,
    event: Annotated[str | None, typer.Option(help="Only this event, such as conversation.view.private.")] = None,
    since: Annotated[str | None, typer.Option(help="From this time: 2027-01-31, 2027-01-31T14:00Z, 2h.")] = None,
    until: Annotated[str | None, typer.Option(help="Before this time, or to the end of this day.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> None:
    """Show the audit log, newest first."""
    start, end = values.moment(since), values.moment(until, end_of_day=True)
    page = await call.admin.audit(chat=chat, event=event, since=start, until=end, limit=limit, cursor=cursor)
    rows = (
        (
            row.at,
            call.out.lines(row.event, f"by {row.actor} via {row.via}" if row.via else f"by {row.actor}"),
            call.out.lines(row.chat_id, row.details, row.reason and f"reason: {row.reason}"),
        )
        for row in page.rows
    )
    call.out.table(page, ("at", "event", "about"), rows, empty="No records.")
