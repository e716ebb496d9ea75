"""Deleting a chat or a turn."""

import sys
from typing import Annotated

import typer

from turnkeep.cli.command import Call, command
from turnkeep.core.refusals import Invalid

commands = typer.Typer()


# What is deleted is never taken from a variable that was left set.
@command(commands)
async def delete(
    call: Call,
    chat: Annotated[str, typer.Argument(help="The chat's ID.")],
    turn: Annotated[str | None, typer.Option(help="Only this turn.", allow_from_autoenv=False)] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.", allow_from_autoenv=False)] = False,
) -> None:
    """Erase your chat, or one turn with all that came of it. It cannot be undone."""
    handle = call.session.chat(chat)
    doomed = handle if turn is None else handle.turn(turn)
    if not yes:
        if not sys.stdin.isatty():
            raise Invalid("Deleting cannot be undone. Add --yes to confirm it.")
        typer.confirm(f"Delete the {'whole chat' if turn is None else 'turn'} for good?", abort=True, err=True)
    call.out.record(await doomed.delete())
