"""`turnkeep keys`."""

from typing import Annotated

import typer

from turnkeep.cli.command import Call, Deployment, command, group
from turnkeep.cli.output import Output

commands = group("keys", "The keys that seal content.")


@command(commands)
def generate(out: Output) -> None:
    """Print a new root key, for TURNKEEP_ROOT_KEY. Keep it safe: without it no chat can be read."""
    from turnkeep.codecs.root import generate_root_key

    key = generate_root_key()
    out.done(key, {"root_key": key})


@command(commands)
async def rotate(
    call: Call, subject: Annotated[str | None, typer.Option(help="Rotate this data subject's key instead.")] = None
) -> None:
    """Replace a tenant's key while chats run."""
    await call.admin.rotate_key(subject=subject)
    call.out.done("Rotated.")


@command(commands)
async def rotate_root(deployment: Deployment) -> None:
    """Rewrap with the first key in TURNKEEP_ROOT_KEY all that the others wrap. Give every process that list first."""
    await deployment.chats.rotate_root_key()
    deployment.out.done("Rotated. The first root key now opens everything.")
