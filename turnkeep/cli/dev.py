"""`turnkeep dev`: everything that a chat needs, on this machine, in one process."""

import asyncio
import os
import signal
import traceback
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnkeep.cli.command import command
from turnkeep.cli.dev_http import HTTP_PORT, NEEDS_EXTRA, CorsOrigins, dev_server, has_http_extra, ui_arguments
from turnkeep.cli.dev_reload import reloading_worker
from turnkeep.cli.output import Output, indented
from turnkeep.cli.worker import DEMO_APP, AppName, load_app
from turnkeep.core.refusals import Misconfigured
from turnkeep.local.processes import LOOPBACK, free_port

if TYPE_CHECKING:
    from turnkeep import TurnContext
    from turnkeep.client.chats import Chats, Tenant
    from turnkeep.local.folder import DevFolder
    from turnkeep.local.temporal import TemporalServer
    from turnkeep.worker import App

commands = typer.Typer()

_PREFIXES = ("TURNKEEP_DATABASE_URL", "TURNKEEP_ROOT_KEY", "TURNKEEP_TASK_QUEUE", "TEMPORAL_")


@dataclass(frozen=True)
class LocalSystem:
    folder: "DevFolder"
    temporal: "TemporalServer"
    chats: "Chats"
    tenant: "Tenant"


@command(commands, json=False)
async def dev(
    out: Output,
    app: AppName = DEMO_APP,
    port: Annotated[int | None, typer.Option(help="Temporal's port. By default 7233, if it is free.")] = None,
    ui_port: Annotated[int | None, typer.Option(help="Its web UI's port. By default 8233, if it is free.")] = None,
    http_port: Annotated[int | None, typer.Option(help="The console's port. By default 8080, if it is free.")] = None,
    cors_origin: CorsOrigins = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart the worker when a Python file here changes.")
    ] = False,
) -> None:
    """Run Temporal, SQLite, a worker and the console here, with a demo tenant. State is kept in .turnkeep/."""
    from turnkeep.ops.logs import start_logging

    start_logging(as_json=False)
    http_port = usual_port(http_port, HTTP_PORT) if has_http_extra() else None
    ports = usual_port(port, 7233), usual_port(ui_port, 8233), http_port
    await until_signalled(_serve(out, app, *ports, cors_origin or [], reload))
    out.note("Stopped.")


async def _serve(
    out: Output, app: str, port: int, ui_port: int, http_port: int | None, cors_origins: list[str], reload: bool
) -> None:
    from turnkeep.demo.tenant import demo_people
    from turnkeep.settings import DEV_SETTINGS

    if overriding := _other_settings():
        out.note(
            f"`dev` ignores {', '.join(overriding)}. Unset the same for other commands, or they go elsewhere.", "yellow"
        )
    async with AsyncExitStack() as stack:
        starting = local_system(
            DEV_SETTINGS.parent, app, port=port, ui_port=ui_port, http_port=http_port, reload=reload
        )
        system = await stack.enter_async_context(starting)
        links = [NEEDS_EXTRA]
        if http_port:
            serving = dev_server(system.chats, system.folder, str(system.temporal.ui_url), http_port, cors_origins)
            links = await stack.enter_async_context(serving)
        agents = [entry.name for entry in await system.tenant.as_operator().agents()]
        summary = {
            "Temporal": system.temporal.address,
            "Temporal UI": system.temporal.ui_url,
            "State": system.folder.path,
            "Tenant": system.tenant.name,
            "People": [f"{name} ({role})" for name, role in (await demo_people(system.tenant)).items()],
            "Agents": agents,
        }
        out.record(summary)
        out.line("\n" + "\n".join(links))
        out.line(f"\nReady. {await _first_step(system.tenant)}")
        await asyncio.Future()


async def _first_step(tenant: "Tenant") -> str:
    """A command that works as printed: an agent may allow only some of the demo's people."""
    from turnkeep.demo.tenant import demo_people

    for person in await demo_people(tenant):
        for entry in await tenant.as_person(person).agents():
            if entry.conversation_input:
                return f"In another terminal, in this directory: turnkeep chat {entry.name} --as {person}"
    return "None of these people has an agent to chat with: see `turnkeep agents`."


@asynccontextmanager
async def local_system(
    path: Path, app: str, *, port: int, ui_port: int | None = None, http_port: int | None = None, reload: bool = False
) -> AsyncIterator[LocalSystem]:
    """A Temporal server, a database, a root key, a worker and the demo tenant, all kept in one folder."""
    from turnkeep.codecs.root import generate_root_key
    from turnkeep.demo.tenant import TENANT, demo_tenant
    from turnkeep.local.folder import dev_folder
    from turnkeep.local.temporal import temporal_server
    from turnkeep.settings import DEV_SETTINGS, Settings
    from turnkeep.store.schema import migrate

    with dev_folder(path) as folder:
        folder.ensure_root_key(generate_root_key)
        variables = {
            "TURNKEEP_DATABASE_URL": f"sqlite:///{folder.database}",
            "TURNKEEP_ROOT_KEY_FILE": str(folder.root_key),
            "TURNKEEP_TENANT": TENANT,
            "TEMPORAL_ADDRESS": f"{LOOPBACK}:{port}",
            "TEMPORAL_NAMESPACE": "default",
            # A file that is not there, so that a profile for another cluster brings no TLS or API key.
            "TEMPORAL_CONFIG_FILE": str(folder.path / "temporal.toml"),
        }
        # The app's own code, too, must reach this system and no other.
        for name in _other_settings():
            del os.environ[name]
        os.environ.update(variables)
        migrate(variables["TURNKEEP_DATABASE_URL"])
        loaded = load_app(app)
        print_tracebacks(loaded)
        for_ui = await ui_arguments(folder, http_port) if http_port else ()
        async with (
            temporal_server(
                db_file=folder.temporal_database, port=port, ui_port=ui_port, extra_args=for_ui
            ) as temporal,
            reloading_worker(app) if reload else loaded.running(Settings.from_env()) as chats,
        ):
            tenant = await demo_tenant(chats)
            folder.write_settings(DEV_SETTINGS.name, variables)
            yield LocalSystem(folder, temporal, chats, tenant)


def print_tracebacks(app: "App") -> None:
    """A log holds no exception's text, and a member is shown none. Here the developer is both, and needs it."""
    own_handler = app.on_error

    def on_error(turn: "TurnContext", error: BaseException) -> None:
        trace = "".join(traceback.format_exception(error)).rstrip()
        Output().note(f"Turn {turn.turn_id} of chat {turn.chat_id} failed:\n{indented(trace)}", "red")
        if own_handler:
            own_handler(turn, error)

    app.on_error = on_error


def _other_settings() -> list[str]:
    return sorted(name for name in os.environ if name.startswith(_PREFIXES))


def usual_port(chosen: int | None, usual: int) -> int:
    """The chosen port; else the usual one if it is free; else any."""
    if chosen is not None:
        return free_port(chosen)
    with suppress(Misconfigured):
        return free_port(usual)
    return free_port()


async def until_signalled(work: Awaitable[None]) -> bool:
    """Run the work, and on Ctrl-C, SIGTERM or a closed terminal let it clean up. Returns whether it finished."""
    task = asyncio.ensure_future(work)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task
    return not task.cancelled()
