"""`turnkeep tenant`."""

import re
from typing import Annotated, Any

import typer

from turnkeep.cli import values
from turnkeep.cli.command import Call, Deployment, command, group
from turnkeep.core import limits
from turnkeep.core.refusals import Invalid

commands = group("tenant", "Create tenants, and change their settings.")

_TITLES = {"on": "model", "model": "model", "off": "opening", "opening": "opening"}


@command(commands, "list")
async def list_tenants(deployment: Deployment) -> None:
    """List the tenants."""
    names = await deployment.chats.tenants()
    deployment.out.table(names, ("name",), ([name] for name in names), empty="No tenants.")


@command(commands)
async def create(
    deployment: Deployment,
    name: Annotated[str, typer.Argument(help="The tenant's name.")],
    own_key: Annotated[bool, typer.Option(help="Give it a key of its own, under the root key.")] = True,
) -> None:
    """Create a tenant. If it exists, nothing changes."""
    deployment.out.record(await deployment.chats.tenant(name).configure(own_key=own_key))


@command(commands)
async def show(call: Call) -> None:
    """Show a tenant's settings."""
    call.out.record(await call.admin.settings())


@command(commands, "set")
async def set_settings(
    call: Call,
    retention: Annotated[str | None, typer.Option(help="How long turns are kept: 30d, 1y, forever.")] = None,
    log_retention: Annotated[str | None, typer.Option(help="The tool log's period; none follows that.")] = None,
    reason_readers: Annotated[
        str | None, typer.Option(metavar="operators|everyone", help="Who may read a chat on giving a reason.")
    ] = None,
    deleters: Annotated[
        str | None, typer.Option(metavar="admins|guests|everyone", help="Which owners may delete chats and turns.")
    ] = None,
) -> None:
    """Change a tenant's settings. Those left out stay."""
    if log_retention is not None and log_retention.strip().lower() == "forever":
        raise Invalid("With no period of its own the tool log follows the retention. Give `none` for that, or 100y.")
    periods = {"retention": retention, "log_retention": log_retention}
    changes: dict[str, Any] = {name: values.period(typed) for name, typed in periods.items() if typed is not None}
    if deleters is not None:
        changes["deleters"] = deleters
    if reason_readers is not None:
        changes["reason_readers"] = reason_readers
    await _change(call, **changes)


@command(commands)
async def chat_titles(
    call: Call, value: Annotated[str | None, typer.Argument(metavar="[model|opening]", help="Or on, off.")] = None
) -> None:
    """Show or set where titles come from: the agent's model, or a chat's opening words."""
    await _change(call, **{} if value is None else {"titles": _TITLES[limits.choice("setting", value, _TITLES)]})


@command(commands)
async def chat_read_notices(
    call: Call, value: Annotated[str | None, typer.Argument(metavar="[on|off]")] = None
) -> None:
    """Show or set whether owners see who read their chats with a reason."""
    await _change(call, **{} if value is None else {"read_notices": values.switch(value)})


@command(commands, "limits")
async def set_limits(
    call: Call,
    max_running_turns: Annotated[str | None, typer.Option(metavar="N|none", help="Turns that run at once.")] = None,
    turns_per_minute: Annotated[str | None, typer.Option(metavar="N|none", help="For each person.")] = None,
    guest_turns_per_minute: Annotated[str | None, typer.Option(metavar="N|none", help="For each guest.")] = None,
    daily_spending: Annotated[str | None, typer.Option(metavar="DOLLARS|none", help="For each day (UTC).")] = None,
) -> None:
    """Show or set the limits past which a new turn is refused. Those left out stay."""
    given = {
        "max_running_turns": max_running_turns,
        "turns_per_minute": turns_per_minute,
        "guest_turns_per_minute": guest_turns_per_minute,
        "daily_spending": daily_spending and daily_spending.strip().removeprefix("$"),
    }
    await _change(call, **{name: _limit(typed) for name, typed in given.items() if typed is not None})


def _limit(typed: str) -> int | str | None:
    """What is no whole number is passed on, to be taken as an amount or refused."""
    text = typed.strip().lower()
    if text in ("none", "off", "unlimited"):
        return None
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    return int(text) if re.fullmatch(r"\d{1,12}", text) else text


async def _change(call: Call, **changes: Any) -> None:
    settings = await call.admin.settings()  # first, so that a mistyped name is refused rather than created
    call.out.record(await call.admin.configure(**changes) if changes else settings)
