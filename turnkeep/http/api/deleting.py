"""Deleting a chat or a turn for good."""

from turnkeep.core.privacy import Receipt
from turnkeep.http.api.inputs import TheChat
from turnkeep.http.api.routes import Routes

routes = Routes("deleting")


@routes("DELETE", "/chats/{chat_id}")
async def delete_chat(chat: TheChat) -> Receipt:
    """Erase the chat, and what forks copied from it. Its facts say whether you `can`. It cannot be undone."""
    return await chat.delete()


# A turn's ID may hold a slash, so the path ends in a word.
@routes("POST", "/chats/{chat_id}/turns/{turn_id:path}/delete")
async def delete_turn(chat: TheChat, turn_id: str) -> Receipt:
    """Erase the turn with all that came of it, also in forks. A chat goes with its last turn. It cannot be undone."""
    return await chat.turn(turn_id).delete()
