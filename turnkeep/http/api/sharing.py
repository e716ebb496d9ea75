"""Who else can read a chat, and who did."""

from turnkeep.core.views import Link, Page, ReadNotice, Shared
from turnkeep.http.api.inputs import Body, Cursor, Limit, TheChat
from turnkeep.http.api.routes import Routes

routes = Routes("sharing")


class Grantee(Body):
    """Name one."""

    person: str | None = None
    team: str | None = None


class GranteeOrLink(Grantee):
    """Name one."""

    link: str | None = None
    """A link's ID, or its secret."""


@routes("GET", "/chats/{chat_id}/shares")
async def list_shares(chat: TheChat) -> list[Shared]:
    """For the owner: the people, teams and links that the chat is open to."""
    return await chat.shares()


@routes("POST", "/chats/{chat_id}/shares")
async def share_chat(chat: TheChat, body: Grantee) -> None:
    """They can then read, continue, stop and fork it."""
    await chat.share(person=body.person, team=body.team)


@routes("POST", "/chats/{chat_id}/links", 201)
async def create_link(chat: TheChat) -> Link:
    """A secret with which a member who has the content permission can read, by the header `Turnkeep-Link`."""
    return await chat.create_link()


@routes("POST", "/chats/{chat_id}/unshare")
async def unshare_chat(chat: TheChat, body: GranteeOrLink) -> None:
    """Access ends at once, also in an open stream."""
    await chat.unshare(person=body.person, team=body.team, link=body.link)


@routes("GET", "/chats/{chat_id}/reads")
async def list_reads(chat: TheChat, limit: Limit = 50, cursor: Cursor = None) -> Page[ReadNotice]:
    """For the owner: who read the chat with a reason, newest first."""
    return await chat.reads(limit=limit, cursor=cursor)
