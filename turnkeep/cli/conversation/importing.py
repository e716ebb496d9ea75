"""Importing a chat."""

from typing import TYPE_CHECKING, Annotated, cast

import typer

from turnkeep.cli.command import Call, command
from turnkeep.cli.conversation.sending import Subject, note_if_ownerless
from turnkeep.core.limits import IMPORT_BYTES

if TYPE_CHECKING:
    from turnkeep.core.importing.times import DateOrder

commands = typer.Typer()


@command(commands, name="import")
async def import_chat(
    call: Call,
    agent: Annotated[str, typer.Argument(help="One of `turnkeep agents`, to go on with it.")],
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="JSON or JSON Lines; - reads standard input.")],
    title: Annotated[str | None, typer.Option(help="By default the file's own, or the opening words.")] = None,
    data_subject: Subject = None,
    import_id: Annotated[str | None, typer.Option(help="The chat's ID where it came from.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For times with no zone: UTC, Europe/Berlin, +02:00.")] = None,
    date_order: Annotated[str | None, typer.Option(metavar="dmy|mdy", help="For dates such as 01/02/2024.")] = None,
) -> None:
    """Make a chat of messages from elsewhere. No model runs, and a repeat gives the same chat."""
    chat = await call.session.import_chat(
        agent,
        file.read(IMPORT_BYTES + 1),
        title=title,
        data_subject=data_subject,
        import_id=import_id,
        timezone=timezone,
        date_order=cast("DateOrder | None", date_order),
    )
    note_if_ownerless(call)
    facts = await chat.facts()
    call.out.record({"chat_id": facts.id, "turn_count": facts.turn_count, "turns_gone": facts.turns_gone})
