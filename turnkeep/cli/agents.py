"""`turnkeep agents`."""

import typer

from turnkeep.cli.command import Call, command

commands = typer.Typer()


@command(commands)
async def agents(call: Call) -> None:
    """List the agents and flows that workers offer."""
    entries = await call.session.agents()
    rows = (
        (each.name, each.kind, each.conversation_input or f"cannot chat: {each.why_not}", each.description)
        for each in entries
    )
    call.out.table(entries, ("name", "kind", "input", "description"), rows, empty="No worker has offered an agent.")
