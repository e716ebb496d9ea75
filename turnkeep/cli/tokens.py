"""`turnkeep token`."""

from typing import Annotated

import typer

from turnkeep.cli import values
from turnkeep.cli.command import Call, Cursor, Limit, command, group

commands = group("token", "Tokens for the codec server, the HTTP API and the console.")


@command(commands)
async def create(
    call: Call,
    person: Annotated[str | None, typer.Option(help="The person whom it acts as.")] = None,
    service: Annotated[str | None, typer.Option(help="The service that it acts as.")] = None,
    label: Annotated[str, typer.Option(help="What it is for. This is not sealed.")] = "",
    expires: Annotated[str | None, typer.Option(help="How long it lasts, as in 12h or 90d.")] = None,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    period = None if expires is None else values.period(expires)
    token = await call.admin.create_token(person=person, service=service, label=label, expires=period)
    call.out.done(token.secret, token)
    if not call.out.json:
        call.out.note(f"It acts as {token.name}. To revoke it: turnkeep token revoke {token.id}")


@command(commands, "list")
async def list_tokens(call: Call, limit: Limit = 200, cursor: Cursor = None) -> None:
    """List tokens, without their secrets."""
    page = await call.admin.tokens(limit=limit, cursor=cursor)
    rows = ((row.id, row.kind, row.name, row.label, row.created_at, row.expires_at) for row in page.rows)
    call.out.table(page, ("id", "kind", "name", "label", "created", "expires"), rows, empty="No tokens.")


@command(commands)
async def revoke(call: Call, token_id: Annotated[str, typer.Argument(metavar="ID", help="The token's ID.")]) -> None:
    """End a token at once."""
    await call.admin.revoke_token(token_id)
    call.out.done("Revoked.")
