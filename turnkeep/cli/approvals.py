"""`turnkeep approvals`: what turns wait for."""

from typing import Annotated

import typer

from turnkeep.cli import values
from turnkeep.cli.command import Call, Cursor, Limit, command, group
from turnkeep.core.usage import Amount, BudgetReached

commands = group("approvals", "Approve tools, answer questions and grant budget to waiting turns.")

RequestId = Annotated[str, typer.Argument(metavar="REQUEST", help="Its ID in `approvals list`.")]


@command(commands, "list")
async def list_requests(
    call: Call,
    chat: Annotated[str | None, typer.Option(help="Only this chat's.")] = None,
    ids: Annotated[list[str] | None, typer.Option("--id", help="Only this request, decided or not.")] = None,
    mine: Annotated[bool, typer.Option("--mine", help="Only those put to you, as their turn's sender.")] = False,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> None:
    """List the tenant's open requests, oldest first."""
    page = await call.session.requests(chat=chat, ids=ids or None, mine=mine, limit=limit, cursor=cursor)
    rows = (
        (
            call.out.lines(row.id, f"chat {row.chat_id}", row.created_at),
            call.out.lines(
                f"{row.kind} for {row.agent}",
                f"asked by {row.sender}" + (", who has been removed" if row.sender_removed else ""),
                "for its sender to decide" if row.to == "sender" else None,
                row.name,
                row.arguments,
                row.question,
                row.choices,
                row.asked_again_because and f"asked again: {row.asked_again_because}",
                row.budget and _spending(row.budget),
                None if row.state == "open" else " by ".join(filter(None, (row.state, row.decided_by))),
            ),
        )
        for row in page.rows
    )
    call.out.table(page, ("id", "request"), rows, empty="Nothing waits.")


def _spending(budget: BudgetReached) -> str:
    def amount(of: Amount) -> str:
        measures = of.tokens is not None and f"{of.tokens:,} tokens", of.cost is not None and f"${of.cost:f}"
        return " and ".join(measure for measure in measures if measure)

    return f"spent {amount(budget.spent)} of {amount(budget.limit)}; a grant adds {amount(budget.grant)}"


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
