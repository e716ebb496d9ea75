"""`turnkeep approvals`: what turns wait for."""

from typing import Annotated

import typer

from turnkeep.cli import values
from turnkeep.cli.command import Call, Cursor, Limit, command, group

commands = group("approvals", "Approve tools, answer questions and grant budget to waiting turns.")

RequestId = Annotated[str, typer.Argument(metavar="REQUEST", help="Its ID in `approvals list`.")]


@command(commands, "list")
async def list_requests(
    call: Call,
    chat: Annotated[str | None, typer.Option(help="Only this chat's.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> None:
    """List the tenant's open requests, oldest first."""
    page = await call.session.requests(chat=chat, limit=limit, cursor=cursor)
    rows = (
        (
            call.out.lines(row.id, f"chat {row.chat_id}", row.created_at),
            call.out.lines(
                f"{row.kind} for {row.agent}",
                row.name,
                row.arguments,
                row.question,
                row.choices,
                row.asked_again_because and f"asked again: {row.asked_again_because}",
            ),
        )
        for row in page.rows
    )
    call.out.table(page, ("id", "request"), rows, empty="Nothing waits.")


@command(commands, signal=True)
async def approve(call: Call, request: RequestId) -> None:
    """Let a tool call run."""
    call.report(await call.session.approve(request), "Approved.")


@command(commands, signal=True)
async def deny(call: Call, request: RequestId, note: Annotated[str, typer.Option(help="For the model.")] = "") -> None:
    """Turn down a tool call, or a request for more budget."""
    call.report(await call.session.deny(request, note), "Denied.")


@command(commands, signal=True)
async def answer(
    call: Call,
    request: RequestId,
    text: Annotated[str | None, typer.Argument(help="Left out or -, it is read from standard input.")] = None,
) -> None:
    """Answer an agent's question."""
    call.report(await call.session.answer(request, values.text(text)), "Answered.")


@command(commands, signal=True)
async def grant(
    call: Call,
    request: RequestId,
    tokens: Annotated[int | None, typer.Option(help="More tokens.")] = None,
    cost: Annotated[str | None, typer.Option(help="More US dollars.")] = None,
) -> None:
    """Add to a turn's budget: by default, the agent's own limit once more."""
    dollars = cost and cost.strip().removeprefix("$")
    call.report(await call.session.grant(request, tokens=tokens, cost=dollars), "Granted.")
