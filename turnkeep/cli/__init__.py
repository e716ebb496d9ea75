"""The `turnkeep` command: a thin shell over the client. Each module has a `commands` group, registered here.

Every module is loaded for `--help`, so each imports the client, Temporal and agent SDKs inside its functions.
"""

import gc
import io
import sys
from importlib import import_module
from typing import Annotated

import typer

MODULES = (
    "demo",
    "dev",
    "chat",
    "agents",
    "worker",
    "serve",
    "doctor",
    "queues",
    "audit",
    "conversation",
    "approvals",
    "ratings",
    "tenant",
    "members",
    "tokens",
    "webhooks",
    "keys",
    "privacy",
)

app = typer.Typer(
    name="turnkeep",
    help="Durable, private conversations for AI agents on Temporal. To try it, run: turnkeep demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={
        "auto_envvar_prefix": "TURNKEEP",
        "help_option_names": ["-h", "--help"],
        "max_content_width": 120,
    },
)
for _module in MODULES:
    app.add_typer(import_module(f"{__name__}.{_module}").commands)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", allow_from_autoenv=False)] = False,
) -> None:
    if version:
        from importlib import metadata

        print("turnkeep", metadata.version("turnkeep"))
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as standard input is read: the locale's may not hold an answer
    # Most commands are little more than their imports, in which a collection finds nothing. Nor does the one at exit.
    gc.set_threshold(200_000)
    try:
        app(prog_name="turnkeep")
    finally:
        gc.freeze()
