"""`turnkeep doctor`."""

import typer

from turnkeep.cli.command import BROKEN, command
from turnkeep.cli.output import Output

commands = typer.Typer()


@command(commands)
async def doctor(out: Output) -> None:
    """Name what is wrong with the database, the schema, the root key, Temporal or the workers."""
    from turnkeep.ops.doctor import examine

    findings = await examine()
    rows = ((finding.part, finding.status, finding.detail) for finding in findings)
    out.table(findings, ("part", "status", "detail"), rows, empty="")
    if any(finding.status == "failed" for finding in findings):
        raise typer.Exit(BROKEN)
