"""Reading a chat."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from turnkeep.cli.command import Call, ChatId, Cursor, Limit, LinkSecret, Reason, command
from turnkeep.cli.conversation.files import show_files
from turnkeep.cli.output import Output, json_safe, readable
from turnkeep.core.refusals import Forbidden, Invalid, NoContentPermission, ReasonRequired
from turnkeep.core.remarks import CUT_SHORT

if TYPE_CHECKING:
    from turnkeep.core.views import ChatPage, TurnResult

commands = typer.Typer()


@command(commands)
async def get(
    call: Call, chat: ChatId, reason: Reason = None, link: LinkSecret = None, limit: Limit = 50, cursor: Cursor = None
) -> None:
    """Show a chat's newest turns."""
    try:
        page = await call.session.chat(chat, link=link).read(reason=reason, limit=limit, cursor=cursor)
    except (Forbidden, NoContentPermission, ReasonRequired) as refusal:
        option = " Use --reason." if isinstance(refusal, ReasonRequired) else ""
        raise type(refusal)(f"{refusal}{option} Its facts are open: turnkeep conversation facts {chat}") from None
    if call.out.json:
        call.out.data(page)
    else:
        show_chat(call.out, page)
        call.out.more(page.cursor)


def show_chat(out: Output, page: "ChatPage") -> None:
    out.line(page.title or "(no title)", "bold")
    owner = f"owned by {page.owner}" if page.owner else "no owner"
    out.line(f"{page.id} · {page.agent} · {owner} · {page.state} · turns: {page.turn_count}", "dim")
    for pin in page.pins:
        out.quote(f"Pin {pin.id}", pin.text)
    for turn in page.turns:
        out.line()
        _show_turn(out, turn)
    for read in page.reads:
        out.line()
        out.quote(f"Read by {read.reader} at {readable(read.at)}, for the reason", read.reason or "-", "yellow")


def _show_turn(out: Output, turn: "TurnResult") -> None:
    message = "(corrupt in storage)" if turn.corrupt else turn.message or ""
    retry = f" · retry of turn {turn.retry_of}" if turn.retry_of else ""
    out.quote(f"{turn.sender} · {readable(turn.created_at)} · turn {turn.id}{retry}", message, "bold cyan")
    show_files(out, turn.message_parts)
    if others := [each for each in turn.versions if each != turn.id]:
        place = f"Version {turn.versions.index(turn.id) + 1} of {len(turn.versions)}"
        out.line(f"{place}. The others: {', '.join(others)}", "dim")
    state = "" if turn.state == "done" else f" · {turn.state}"
    code = f" ({turn.error_code})" if turn.error_code else ""
    summary = f" · given a summary of {turn.summary_covers} turns" if turn.summary_covers else ""
    out.quote(f"{turn.agent}{state}{code}{summary}", turn.error or turn.answer or "", "bold green")
    show_files(out, turn.parts)
    if turn.error_detail:
        out.quote("Detail, for operators and admins", turn.error_detail, "red")
    if turn.finish in CUT_SHORT:
        out.line(CUT_SHORT[turn.finish], "yellow")


@command(commands)
async def facts(call: Call, chat: ChatId) -> None:
    """Show a chat's state, counts, usage and cost, which any member may see."""
    call.out.record(await call.session.chat(chat).facts())


@command(commands)
async def log(
    call: Call,
    chat: ChatId,
    turn: Annotated[str | None, typer.Option(help="Only this turn's calls.")] = None,
    reason: Reason = None,
    link: LinkSecret = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> None:
    """Show the execution log: each tool call, with its arguments and result."""
    page = await call.session.chat(chat, link=link).log(turn=turn, reason=reason, limit=limit, cursor=cursor)
    rows = ((row.at, row.kind, row.name, row.arguments, row.result, row.failed, row.seconds) for row in page.rows)
    call.out.table(page, ("at", "kind", "name", "arguments", "result", "failed", "seconds"), rows, empty="No calls.")


@command(commands)
async def export(
    call: Call,
    chat: ChatId,
    format: Annotated[str, typer.Option(metavar="markdown|json", help="--json also chooses JSON.")] = "markdown",
    through: Annotated[str | None, typer.Option(metavar="TURN", help="End with this turn.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file, for you alone to read.")] = None,
    reason: Reason = None,
    link: LinkSecret = None,
) -> None:
    """Export a chat as Markdown or JSON."""
    wanted = cast(Literal["markdown", "json"], "json" if call.out.json else format.strip().lower())
    document = await call.session.chat(chat, link=link).export(wanted, through=through, reason=reason)
    if output:
        try:
            with open(output, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(document.encode())
        except OSError as error:
            raise Invalid(f"{output} cannot be made: {error.strerror}. Choose another path.") from None
        call.out.note(f"Wrote {output}.")
    elif wanted == "json":
        sys.stdout.write(json_safe(document))
    else:
        call.out.write(document)


@command(commands)
async def state(call: Call, chat: ChatId, reason: Reason = None, link: LinkSecret = None) -> None:
    """Show the state that the agent keeps for a chat, as JSON."""
    call.out.data(await call.session.chat(chat, link=link).state(reason=reason))


@command(commands)
async def pins(call: Call, chat: ChatId) -> None:
    """List the facts that were pinned with `pin:`."""
    found = await call.session.chat(chat).pins()
    rows = ((pin.id, pin.text, pin.created_at) for pin in found)
    call.out.table(found, ("id", "fact", "pinned at"), rows, empty="No pinned facts.")


@command(commands, signal=True)
async def remove_pin(call: Call, chat: ChatId, pin: Annotated[int, typer.Argument(help="Its ID in `pins`.")]) -> None:
    """Remove a pinned fact."""
    call.report(await call.session.chat(chat).remove_pin(pin), "Pin removed.")


@command(commands)
async def reads(call: Call, chat: ChatId, limit: Limit = 50, cursor: Cursor = None) -> None:
    """For the owner: who read the chat with a reason."""
    page = await call.session.chat(chat).reads(limit=limit, cursor=cursor)
    rows = ((read.at, read.reader, read.reason) for read in page.rows)
    call.out.table(page, ("at", "reader", "reason"), rows, empty="No such reads to show.")
