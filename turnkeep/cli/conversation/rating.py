"""Rating a turn, and reading a chat's ratings."""

from typing import Annotated, cast

import typer

from turnkeep.cli.command import Call, ChatId, Reason, command
from turnkeep.core import limits
from turnkeep.core.ratings import Thumb

commands = typer.Typer()


@command(commands, signal=True)
async def rate(
    call: Call,
    chat: ChatId,
    rating: Annotated[str, typer.Argument(metavar="up|down|none", help="With none, yours is taken back.")],
    turn: Annotated[str | None, typer.Option(help="By default, the latest.")] = None,
    comment: Annotated[str | None, typer.Option(help="For operators who may read the chat.")] = None,
) -> None:
    """Say what you think of an answer."""
    handle, chosen = call.session.chat(chat), limits.choice("rating", rating, ("up", "down", "none"))
    rated = handle.turn((await handle.facts()).latest_turn if turn is None else turn)
    sent = await rated.rate(None if chosen == "none" else cast(Thumb, chosen), comment=comment)
    call.report(sent, "Taken back." if chosen == "none" else "Rated.")


@command(commands)
async def ratings(call: Call, chat: ChatId, reason: Reason = None) -> None:
    """Show your ratings in a chat or, as an operator, everyone's."""
    handle, limit = call.session.chat(chat), limits.PAGE_ROWS
    page = await handle.read(reason=reason, limit=limit)
    found = page.ratings
    while page.cursor:
        page = await handle.read(reason=reason, limit=limit, cursor=page.cursor)
        found = page.ratings + found
    rows = ((each.turn_id, each.at, each.rating, each.comment) for each in found)
    call.out.table(found, ("turn", "at", "rating", "comment"), rows, empty="No ratings.")
