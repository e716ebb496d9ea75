"""What every call that adds a turn has in common."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from turnkeep.client.files import Attachment, uploaded
from turnkeep.client.sender import Sender
from turnkeep.client.turn import Turn
from turnkeep.core import commands, limits
from turnkeep.services.chats.reading import Reader


class TurnOptions(TypedDict, total=False):
    turn_id: str | None
    """An ID of one's own for the turn, which makes sending it again safe."""
    context: Mapping[str, Any] | None
    """For the agent's dependencies and tools. No model or reader is given it."""
    notify: str | None
    """The ID of a workflow, which gets the signal `turnkeep.turn` when the turn ends, waits or is refused."""


def turn_fields(options: TurnOptions, /, **own: Any) -> dict[str, Any]:
    """A command's fields. An unknown option must not set one that its call does not offer."""
    if unknown := options.keys() - TurnOptions.__annotations__.keys():
        raise TypeError(f"This call has no argument {min(unknown)!r}.")
    return {"turn_id": None, **options, **own}


async def send_turn(sender: Sender, kind: type[commands.NewTurn], chat_id: str, /, **fields: Any) -> Turn:
    sent = await sender.send(kind, chat_id, **fields)
    reader, turn_id = Reader(sender.actor, sent.chat_id), sent.turn_id or fields["turn_id"] or sent.id
    return Turn(sender, reader, turn_id, sent, is_audited=fields.get("reads_answer", False))


async def send_message(
    sender: Sender,
    kind: type[commands.SendTurn | commands.Edit],
    chat_id: str,
    text: str,
    files: Sequence[Attachment],
    /,
    **fields: Any,
) -> Turn:
    text = limits.content("message", text) if files else limits.message(text)
    async with uploaded(sender, files) as file_ids:
        return await send_turn(sender, kind, chat_id, text=text, files=file_ids, **fields)
