"""Uploading and fetching files."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from turnkeep.cli import values
from turnkeep.cli.command import Call, ChatId, LinkSecret, Reason, command
from turnkeep.cli.output import Output
from turnkeep.core.parts import Part, files_in
from turnkeep.core.refusals import Invalid

commands = typer.Typer()

Files = Annotated[list[Path] | None, typer.Option("--file", "-f", help="A file to send with it. It may be repeated.")]
FileIds = Annotated[list[str] | None, typer.Option("--file-id", help="An upload, or a file that the chat has.")]


def attachments(paths: list[Path] | None, file_ids: list[str] | None) -> list[Path | str]:
    return [*(paths or ()), *(file_ids or ())]


def text_beside(message: str | None, attached: Sequence[object]) -> str:
    """With files, a message that is left out is none: only `-` reads standard input."""
    return "" if message is None and attached else values.text(message)


def show_files(out: Output, parts: Sequence[Part]) -> None:
    for file in files_in(parts):
        out.line(f"  file {file.id} · {file.name or 'no name'} · {file.media_type} · {file.size:,} bytes", "dim")


@command(commands)
async def upload(
    call: Call,
    path: Annotated[Path, typer.Argument(help="The file; - reads standard input.")],
    name: Annotated[str | None, typer.Option(help="By default, the path's last part.")] = None,
    media_type: Annotated[str | None, typer.Option(help="By default, what its bytes and its name say.")] = None,
) -> None:
    """Upload a file, to name it in a message within a day."""
    from turnkeep.client.files import FileStream

    is_piped = str(path) == "-"
    stream = FileStream(sys.stdin.buffer, media_type, name or "") if is_piped else FileStream(path, media_type, name)
    call.out.record(msgspec.to_builtins(await call.session.upload(stream)))


@command(commands)
async def file(
    call: Call,
    chat: ChatId,
    file_id: Annotated[str, typer.Argument(metavar="FILE", help="Its ID, as `get` shows it.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file, for you alone to read.")] = None,
    reason: Reason = None,
    link: LinkSecret = None,
) -> None:
    """Fetch a file of a chat, to a new file or down a pipe."""
    if output is None and sys.stdout.isatty():
        raise Invalid("A file's bytes could upset this terminal. Give --output PATH, or use a pipe.")
    stream = await call.session.chat(chat, link=link).open_file(file_id, reason=reason)
    if output is None:
        async for piece in stream:
            sys.stdout.buffer.write(piece)
        return
    try:
        target = open(output, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    except OSError as error:
        raise Invalid(f"{output} cannot be made: {error.strerror}. Choose another path.") from None
    try:
        with target:
            async for piece in stream:
                target.write(piece)
    except BaseException:
        output.unlink()  # half a file must not pass for the whole
        raise
    call.out.done(f"Wrote {output}.", {"path": str(output), "size": stream.size, "media_type": stream.media_type})
