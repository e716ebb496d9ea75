"""`turnkeep webhook`."""

from typing import Annotated

import typer

from turnkeep.cli.command import Call, command, group

commands = group("webhook", "Addresses that are told when a turn ends, comes to wait or is refused.")


@command(commands)
async def add(call: Call, url: Annotated[str, typer.Argument(help="Where notices are posted.")]) -> None:
    """Register a webhook, and print the secret that its calls are signed with. It is not shown again."""
    webhook = await call.admin.add_webhook(url)
    call.out.done(webhook.secret, webhook)
    if not call.out.json:
        call.out.note(f"To remove it: turnkeep webhook remove {webhook.id}")


@command(commands, "list")
async def list_webhooks(call: Call) -> None:
    """List webhooks, without their secrets."""
    found = await call.admin.webhooks()
    rows = ((each.id, each.url, each.created_at) for each in found)
    call.out.table(found, ("id", "url", "created"), rows, empty="No webhooks.")


@command(commands)
async def remove(
    call: Call, webhook_id: Annotated[str, typer.Argument(metavar="ID", help="The webhook's ID.")]
) -> None:
    """Remove a webhook. Calls that were still being tried end too."""
    await call.admin.remove_webhook(webhook_id)
    call.out.done("Removed.")
