"""What every command shares: connecting, `--tenant`, `--as`, `--signal`, `--json`, and errors without tracebacks.

    commands = group("things", "What the group is for.")

    @command(commands, "list")
    async def list_things(call: Call, limit: Limit = 20) -> None:
        call.out.table(...)

A function's first parameter says what it needs: `Output` (no connection), `Deployment` (a client) or `Call`
(a client, a tenant and a caller). The rest are Typer's.
"""

import asyncio
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from turnkeep.cli.output import Output
from turnkeep.core.refusals import Invalid, RateLimited, Refused, TurnkeepError

if TYPE_CHECKING:
    from turnkeep.client.admin import Admin
    from turnkeep.client.chats import Chats, Tenant
    from turnkeep.client.sender import Sent
    from turnkeep.client.session import Session

Function = TypeVar("Function", bound=Callable[..., Any])

REFUSED, BROKEN, TURN_FAILED = 1, 3, 4
"""Exit statuses. Wrong usage is 2, and Ctrl-C 130."""

ChatId = Annotated[str, typer.Argument(help="The chat's ID.")]
Limit = Annotated[int, typer.Option(help="How many to show.")]
Cursor = Annotated[str | None, typer.Option(help="Where the last page left off.")]
Reason = Annotated[str | None, typer.Option(help="Why you read a chat that is not open to you. It is recorded.")]
LinkSecret = Annotated[str | None, typer.Option("--link", help="The secret of a read-only link.")]

_SHARED_OPTIONS: dict[str, tuple[Any, Any]] = {
    "tenant": (
        str | None,
        typer.Option(None, "--tenant", "-t", envvar="TURNKEEP_TENANT", help="The tenant to act in."),
    ),
    "as_person": (str | None, typer.Option(None, "--as", metavar="PERSON", envvar="TURNKEEP_AS", help="Act as them.")),
    "signal": (bool, typer.Option(False, "--signal", help="Send it as a signal, and return at once.")),
    "json": (bool, typer.Option(False, "--json", envvar="TURNKEEP_JSON", help="Print JSON.")),
}


class Options:
    """A dataclass of options that several commands take. A parameter of its type stands for all its fields."""


@dataclass(frozen=True)
class Deployment:
    chats: "Chats"
    out: Output


@dataclass(frozen=True)
class Call(Deployment):
    tenant: "Tenant"
    person: str | None
    by_signal: bool = False

    @property
    def session(self) -> "Session":
        """The person named with `--as`, else the operator's service."""
        session = self.tenant.as_operator() if self.person is None else self.tenant.as_person(self.person)
        return session.by_signal if self.by_signal else session

    @property
    def admin(self) -> "Admin":
        return self.session.admin

    def report(self, sent: "Sent", sentence: str) -> None:
        """Say that a command was applied or, for a signal, how to learn whether it was."""
        if self.by_signal:
            sentence = f"Sent. For the outcome: turnkeep conversation outcome {sent.chat_id} {sent.id}"
        self.out.done(sentence, {"chat_id": sent.chat_id, "command_id": sent.id})


def group(name: str, purpose: str, *, within: typer.Typer | None = None) -> typer.Typer:
    """A group of subcommands. A module with several gives each `within=commands`, a bare `typer.Typer()`."""
    made = typer.Typer(name=name, help=purpose, no_args_is_help=True)
    if within:
        within.add_typer(made)
    return made


def command(
    commands: typer.Typer, name: str | None = None, *, signal: bool = False, json: bool = True, **options: Any
) -> Callable[[Function], Function]:
    """Register a function, plain or async. With `signal` it gets `--signal`; `options` go to Typer."""

    def register(function: Function) -> Function:
        first, *own = inspect.signature(function).parameters.values()
        groups = {each.name: each.annotation for each in own if _is_group(each)}
        own = [field for each in own for field in (_fields(each.annotation) if _is_group(each) else [each])]
        shared = ["tenant", "as_person"] * (first.annotation is Call) + ["signal"] * signal + ["json"] * json

        def run(**given: Any) -> None:
            chosen = {option: given.pop(option) for option in shared}
            for grouped, kind in groups.items():
                given[grouped] = kind(**{field.name: given.pop(field.name) for field in _fields(kind)})
            out = Output(json=chosen.get("json", False))
            with _errors_reported(out, person=chosen.get("as_person")):
                if first.annotation is Output:
                    result = function(out, **given)
                else:
                    result = _connected(function, first.annotation, out, chosen, given)
                if inspect.iscoroutine(result):
                    asyncio.run(result)

        added = [
            inspect.Parameter(option, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
            for option in shared
            for kind, default in [_SHARED_OPTIONS[option]]
        ]
        run.__doc__ = function.__doc__
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        commands.command(name or function.__name__.replace("_", "-"), cls=_Command, **options)(run)
        return function

    return register


def _is_group(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.annotation, type) and issubclass(parameter.annotation, Options)


def _fields(group: type[Options]) -> list[inspect.Parameter]:
    return list(inspect.signature(group).parameters.values())


class _Command(TyperCommand):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for parameter in self.params:  # every option has a variable: help shows only those that commands share
            parameter.show_envvar = parameter.envvar is not None  # type: ignore[attr-defined]


async def _connected(
    function: Callable[..., Any], needs: type, out: Output, chosen: dict[str, Any], given: dict[str, Any]
) -> None:
    from turnkeep.client.chats import Chats
    from turnkeep.settings import environment

    async with Chats.connect(via="cli") as chats:
        if needs is Deployment:
            await function(Deployment(chats, out), **given)
        elif (tenant := chosen["tenant"]) is not None or (tenant := environment().get("TURNKEEP_TENANT")):
            call = Call(chats, out, chats.tenant(tenant), chosen["as_person"], chosen.get("signal", False))
            await function(call, **given)
        else:
            raise Invalid("No tenant is named. Give --tenant or set TURNKEEP_TENANT; `turnkeep tenant list` has them.")


def report_error(out: Output, error: TurnkeepError, *, person: str | None) -> None:
    code = error.code if isinstance(error, Refused) else type(error).__name__.lower()
    is_about_acting = person is None and code == "not_a_person"
    hint = " The CLI acts as the operator's service unless given --as PERSON." if is_about_acting else ""
    more = {"retry_after": error.retry_after} if out.json and isinstance(error, RateLimited) else {}
    out.error(code, f"{error}{hint}", **more)


@contextmanager
def _errors_reported(out: Output, *, person: str | None) -> Iterator[None]:
    try:
        yield
    except TurnkeepError as error:
        report_error(out, error, person=person)
        raise typer.Exit(REFUSED if isinstance(error, Refused) else BROKEN) from None
    except (typer.Exit, typer.Abort, BrokenPipeError):
        raise
    except Exception as error:
        if os.environ.get("TURNKEEP_DEBUG"):
            raise
        # An unforeseen error's own text may quote content.
        cause = f"{error.strerror}: {error.filename}" if isinstance(error, OSError) else type(error).__name__
        out.error("unexpected", f"{cause}. Set TURNKEEP_DEBUG=1 for the traceback.")
        raise typer.Exit(BROKEN) from None
