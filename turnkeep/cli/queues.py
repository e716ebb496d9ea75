"""`turnkeep queue`."""

from typing import Annotated

import typer

from turnkeep.cli.command import Deployment, command, group

commands = group("queue", "Move chats to the task queue that TURNKEEP_TASK_QUEUE names.")


@command(commands)
async def move(deployment: Deployment, source: Annotated[str, typer.Argument(help="The old task queue.")]) -> None:
    """Move all the chats and lists of another task queue here."""
    moved = await deployment.chats.move_queue(source)
    deployment.out.record({"chats": moved, "task_queue": deployment.chats.backend.settings.task_queue})


@command(commands)
async def move_chat(deployment: Deployment, chat: Annotated[str, typer.Argument(help="The chat's ID.")]) -> None:
    """Move one chat here."""
    await deployment.chats.move_chat(chat)
    deployment.out.record({"chats": 1, "task_queue": deployment.chats.backend.settings.task_queue})
