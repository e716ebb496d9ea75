"""`turnkeep worker` and `turnkeep migrate`."""

import os
import pkgutil
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnkeep.cli.command import command
from turnkeep.cli.output import Output
from turnkeep.core.refusals import Misconfigured, TurnkeepError

if TYPE_CHECKING:
    from turnkeep.worker import App

commands = typer.Typer()

DEMO_APP = "turnkeep.demo.app:app"
AppName = Annotated[
    str, typer.Argument(metavar="[MODULE:APP]", envvar="TURNKEEP_APP", help="Your `App`, as in support:app.")
]


@command(commands, json=False)
def worker(out: Output, app: AppName = "worker:app") -> None:
    """Run a worker until SIGTERM or Ctrl-C."""
    load_app(app).run()


@command(commands)
def migrate(out: Output) -> None:
    """Create the database's tables, or bring them up to date."""
    from turnkeep.settings import database_url, environment
    from turnkeep.store import schema

    revision = schema.migrate(database_url(environment()))
    out.done(f"The database is up to date, at revision {revision}.", {"revision": revision})


def load_app(name: str) -> "App":
    """The `App` at `module:attribute`, `module` or `path/to/file.py`, looked for in the current directory first."""
    from turnkeep.worker import App

    module, _, attribute = name.strip().partition(":")
    folder = Path(module).parent if module.endswith(".py") else Path()
    module = Path(module).stem if module.endswith(".py") else module
    sys.path.insert(0, str(folder.absolute()))
    try:
        found = pkgutil.resolve_name(f"{module}:{attribute or 'app'}")
    except Exception as error:
        if isinstance(error, TurnkeepError) or os.environ.get("TURNKEEP_DEBUG"):
            raise
        raise Misconfigured(f"{name} cannot be loaded: {_cause(error)}") from None
    if not isinstance(found, App):
        raise Misconfigured(f"{name} is a {type(found).__name__}. Name an app: `app = App(agents=[...])`.")
    return found


def _cause(error: Exception) -> str:
    in_modules = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    if in_modules:
        return f"{in_modules[0].filename}, line {in_modules[0].lineno}: {type(error).__name__}: {error}"
    return f"{error}. Name it as module:app, from the module's directory. The demo's is {DEMO_APP}."
