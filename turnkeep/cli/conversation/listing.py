"""A person's list, and their marks on it."""

from typing import TYPE_CHECKING, Annotated

import typer

from turnkeep.cli import values
from turnkeep.cli.command import Call, ChatId, Cursor, Limit, command
from turnkeep.cli.output import Output, readable
from turnkeep.core.commands import MarkKind

if TYPE_CHECKING:
    from turnkeep.core.views import ListRow, Page

commands = typer.Typer()

_MARKS: dict[MarkKind, tuple[str, str]] = {
    "pin": ("Keep a chat at the top of your list.", "Pinned."),
    "unpin": ("Stop keeping a chat at the top.", "Unpinned."),
    "archive": ("Move a chat to your archive.", "Archived."),
    "unarchive": ("Bring a chat back from your archive.", "Unarchived."),
    "read": ("Mark a chat as read.", "Marked as read."),
    "remove": ("Hide a chat from your list. Nothing is erased.", "Removed from your list."),
    "restore": ("Put a removed chat back on your list, as it was.", "Back on your list."),
}


@command(commands)
async def mine(
    call: Call,
    archived: Annotated[bool, typer.Option("--archived", help="List the archive instead.")] = False,
    removed: Annotated[bool, typer.Option("--removed", help="List the chats that you removed instead.")] = False,
    shared: Annotated[bool, typer.Option("--shared", help="Only those shared with you, newest share first.")] = False,
    agent: Annotated[str | None, typer.Option(help="Only the chats with this agent.")] = None,
    limit: Limit = 20,
    cursor: Cursor = None,
) -> None:
    """List your own chats and those shared with you."""
    page = await call.session.list(
        archived=archived, removed=removed, shared=shared, agent=agent, limit=limit, cursor=cursor
    )
    show_list(call.out, page)


@command(commands)
async def search(
    call: Call,
    query: Annotated[list[str], typer.Argument(help="Words, or their starts; - reads standard input.")],
    limit: Limit = 20,
    cursor: Cursor = None,
) -> None:
    """Find chats on your list by their titles, messages and answers."""
    out, page = call.out, await call.session.search(values.text(" ".join(query)), limit=limit, cursor=cursor)
    if out.is_terminal:
        rows = [(out.lines(r.title, r.snippet), out.lines(r.chat_id, readable(r.last_activity))) for r in page.rows]
        out.table(page, ("chat", "id"), rows, empty="Nothing found.")
    else:
        cells = ((r.chat_id, r.turn_id, r.title, r.last_activity, r.snippet) for r in page.rows)
        out.table(page, ("id", "turn", "title", "last activity", "snippet"), cells, empty="Nothing found.")


def show_list(out: Output, page: "Page[ListRow]") -> None:
    if out.is_terminal:  # a whole ID and six more columns do not fit
        columns: tuple[str, ...] = ("chat", "id")
        rows = [(out.lines(row.title, row.preview), out.lines(row.id, *_about(row))) for row in page.rows]
        out.table(page, columns, rows, empty="No chats.")
    else:
        columns = ("id", "title", "agent", "state", "last activity", "marks", "preview")
        cells = ((r.id, r.title, r.agent, r.state, r.last_activity, _marks(r), r.preview) for r in page.rows)
        out.table(page, columns, cells, empty="No chats.")


def _marks(row: "ListRow") -> list[str]:
    marks = {"pinned": row.pinned, "unread": row.unread, "shared": row.shared_with_you}
    return [name for name, is_set in marks.items() if is_set]


def _about(row: "ListRow") -> list[str]:
    return [" · ".join([row.agent, row.state, *_marks(row)]), readable(row.last_activity)]


@command(commands, signal=True)
async def rename(call: Call, chat: ChatId, title: Annotated[str, typer.Argument(help="The new title.")]) -> None:
    """Give your chat a title."""
    call.report(await call.session.chat(chat).rename(title), "Renamed.")


def _add_mark(mark: MarkKind, purpose: str, done: str) -> None:
    @command(commands, mark, signal=True, help=purpose)
    async def set_mark(call: Call, chat: ChatId) -> None:
        call.report(await call.session.chat(chat).mark(mark), done)


for _mark, _wording in _MARKS.items():
    _add_mark(_mark, *_wording)
