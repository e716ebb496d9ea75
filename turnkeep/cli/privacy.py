"""`turnkeep erase`, `erasures`, `holds`, `subject` and `sweep`."""

import sys
from typing import Annotated

import typer

from turnkeep.cli.command import BROKEN, Call, Cursor, Deployment, Limit, command, group
from turnkeep.cli.output import readable
from turnkeep.core.privacy import Swept
from turnkeep.core.refusals import Invalid

commands = typer.Typer()
erasures = group("erasures", "The receipts of erasures.", within=commands)
holds = group("holds", "Legal holds, which stop retention and refuse erasure.", within=commands)
subjects = group("subject", "What is held about a data subject.", within=commands)

# What is erased or released is never taken from a variable that was left set.
Subject = Annotated[str | None, typer.Option(help="A data subject's name.", allow_from_autoenv=False)]
Chat = Annotated[str | None, typer.Option(help="A chat's ID.", allow_from_autoenv=False)]
Everything = Annotated[bool, typer.Option("--all", help="The whole tenant.", allow_from_autoenv=False)]
Why = Annotated[str | None, typer.Option(help="Why. It is recorded.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until a worker has deleted Temporal's runs too.")]


@command(commands)
async def erase(
    call: Call,
    subject: Subject = None,
    chat: Chat = None,
    owner: Annotated[str | None, typer.Option(help="A person, present or removed.", allow_from_autoenv=False)] = None,
    former: Annotated[bool, typer.Option("--former", help="The removed owner, not one who has the name now.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.", allow_from_autoenv=False)] = False,
    wait: Wait = False,
) -> None:
    """Erase every chat about a subject, one chat, or all that a person owns. It cannot be undone."""
    if not yes and [subject, chat, owner].count(None) == 2:
        if not sys.stdin.isatty():
            raise Invalid("An erasure cannot be undone. Add --yes to confirm it.")
        typer.confirm(f"Erase {subject or chat or owner!r} in {call.tenant.name!r} for good?", abort=True, err=True)
    receipt = await call.admin.erase(subject=subject, chat=chat, owner=owner, former=former)
    if wait:
        call.out.note(f"Erased, as {receipt.id}. Waiting for Temporal's runs to go.")
    call.out.record(await call.admin.erasure(receipt.id, wait=wait))


@command(erasures, "list")
async def list_erasures(call: Call, limit: Limit = 50, cursor: Cursor = None) -> None:
    """List the receipts, newest first."""
    page = await call.admin.erasures(limit=limit, cursor=cursor)
    rows = ((each.id, each.scope, each.erased_at, each.runs_gone_at) for each in page.rows)
    call.out.table(page, ("id", "scope", "erased at", "runs gone at"), rows, empty="No erasures.")


@command(erasures)
async def show(call: Call, erasure: Annotated[str, typer.Argument(help="Its ID.")], wait: Wait = False) -> None:
    """Show one receipt."""
    call.out.record(await call.admin.erasure(erasure, wait=wait))


@command(holds)
async def place(
    call: Call, subject: Subject = None, chat: Chat = None, everything: Everything = False, reason: Why = None
) -> None:
    """Hold a subject, a chat or the whole tenant."""
    held = await call.admin.hold(subject=subject, chat=chat, tenant=everything, reason=reason)
    ahead = "Held, but no chat is about that subject yet. If some should be, check the spelling and letter case."
    call.out.done(ahead if held.ahead else "Held.", held)


@command(holds)
async def release(
    call: Call, subject: Subject = None, chat: Chat = None, everything: Everything = False, reason: Why = None
) -> None:
    """Release a hold. What it kept past the retention period is unreadable at once."""
    await call.admin.release(subject=subject, chat=chat, tenant=everything, reason=reason)
    call.out.done("Released.")


@command(holds, "list")
async def list_holds(call: Call, limit: Limit = 50, cursor: Cursor = None) -> None:
    """List the holds, oldest first."""
    page = await call.admin.holds(limit=limit, cursor=cursor)
    rows = ((hold.scope, hold.target, hold.created_at) for hold in page.rows)
    call.out.table(page, ("scope", "target", "since"), rows, empty="No holds.")


@command(subjects)
async def export(
    call: Call, subject: Annotated[str, typer.Argument(help="The data subject's name.")], reason: Why = None
) -> None:
    """Print all that is held about a subject, one JSON record a line. It takes a reason."""
    async for record in call.admin.export_subject(subject, reason=reason or ""):
        call.out.data(record, one_line=True)


@command(commands)
async def sweep(deployment: Deployment) -> None:
    """Delete now what is past retention, in every tenant. Workers also do it on a schedule."""
    shown = Swept()

    def show_progress(so_far: Swept) -> None:
        nonlocal shown
        if so_far != shown and not deployment.out.json:
            deployment.out.note(readable(shown := so_far))

    swept = await deployment.chats.sweep(show_progress)
    deployment.out.record(swept)
    if swept.postponed:
        deployment.out.error("unavailable", "Some work is left to the next sweep. Check Temporal and the workers.")
        raise typer.Exit(BROKEN)
