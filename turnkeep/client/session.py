"""What one person or service does in a tenant."""

import asyncio
import builtins
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any, Unpack, cast

from msgspec.structs import replace

from turnkeep.client.admin import Admin
from turnkeep.client.chat import Chat, as_text
from turnkeep.client.files import Attachment, Uploadable, upload
from turnkeep.client.listing import list_page
from turnkeep.client.named import NamedChat
from turnkeep.client.new_turns import TurnOptions, send_message, turn_fields
from turnkeep.client.sender import Sender, Sent, new_id
from turnkeep.client.turn import Turn
from turnkeep.core import commands, cursors, limits
from turnkeep.core.catalog import Entry
from turnkeep.core.commands import Actor, IfBusy, Trigger, checked_actor
from turnkeep.core.importing.documents import Source
from turnkeep.core.importing.reading import read_chat
from turnkeep.core.importing.times import DateOrder
from turnkeep.core.listing import Query
from turnkeep.core.parts import FilePart
from turnkeep.core.ratings import CommentedTurn, RatingTotal
from turnkeep.core.refusals import Invalid
from turnkeep.core.search import words
from turnkeep.core.views import ListRow, Member, Page, Request, SearchRow
from turnkeep.services.access import members
from turnkeep.services.chats import catalogs, importing, ratings, reading, reserving
from turnkeep.services.lists import shelves
from turnkeep.services.search import finding
from turnkeep.services.turns import requests
from turnkeep.transport.backend import Backend


class Session:
    def __init__(self, backend: Backend, actor: Actor, *, signals: bool = False) -> None:
        self.actor = checked_actor(actor)
        self._backend, self._store = backend, backend.store
        self._sender = Sender(backend, self.actor, signals)

    def __repr__(self) -> str:
        return f"Session({self.actor.kind} {self.actor.name!r} of {self.actor.tenant!r})"

    @property
    def by_signal(self) -> "Session":
        """The same caller, whose commands go as signals: they return at once, and need no worker to be up."""
        return Session(self._backend, self.actor, signals=True)

    @property
    def admin(self) -> Admin:
        """The tenant's administration, for a caller who has the admin role."""
        return Admin(self._backend, self.actor)

    def for_outsider(self, user_id: str, *, thread: str | None = None) -> "Session":
        """For a chat binding: act for a user of its provider. In a thread, `start` leads to that thread's one chat."""
        actor = replace(self.actor, outside_user=limits.name("outside user ID", user_id), outside_thread=thread)
        return Session(self._backend, actor, signals=self._sender.signals)

    async def me(self) -> Member:
        return await self._store.read(members.me, self.actor)

    async def agents(self) -> builtins.list[Entry]:
        """The catalog: the agents and flows that workers offer, and that allow the caller."""
        return await self._store.read(catalogs.entries, self.actor, self._backend.settings.task_queue)

    async def start(
        self,
        agent: str,
        message: str | Mapping[str, Any] = "",
        *,
        files: Sequence[Attachment] = (),
        data_subject: str | None = None,
        trigger: Trigger | None = None,
        if_busy: IfBusy = "refuse",
        **options: Unpack[TurnOptions],
    ) -> Turn:
        """Start a chat or, with `trigger`, a one-off job, whose input may be an object."""
        text = as_text("message", message) if trigger else limits.content("message", cast(str, message))
        fields = turn_fields(
            options, opens=True, agent=agent, data_subject=data_subject, trigger=trigger, if_busy=if_busy
        )
        return await send_message(self._sender, commands.SendTurn, new_id(), text, files, **fields)

    async def import_chat(
        self,
        agent: str,
        messages: Source,
        *,
        title: str | None = None,
        data_subject: str | None = None,
        import_id: str | None = None,
        timezone: str | None = None,
        date_order: DateOrder | None = None,
    ) -> Chat:
        """Make a chat of messages from elsewhere: a list, JSON or JSON Lines. No model runs, and a repeat is safe.

        `import_id` is the chat's ID where it came from. `timezone` and `date_order` settle ambiguous times.
        """
        agent, import_id = limits.name("agent's name", agent), limits.optional_name("import ID", import_id)
        chat = await asyncio.to_thread(
            read_chat, messages, title=title, data_subject=data_subject, timezone=timezone, date_order=date_order
        )
        task_queue = self._backend.settings.task_queue
        return self.chat(await importing.import_chat(self._store, self.actor, agent, chat, import_id, task_queue))

    async def upload(self, file: Uploadable) -> FilePart:
        """Store a file, for one message of this caller's to name within a day."""
        return await upload(self._sender, file)

    def chat(self, chat_id: str, *, link: str | None = None) -> Chat:
        return Chat(self._sender, chat_id, link)

    async def chat_named(self, agent: str, name: str) -> NamedChat:
        """The chat with this agent that this caller knows by a name of their own, such as a front end's ID for it."""
        return await NamedChat.find(self._sender, agent, name)

    async def thread_chat(self) -> Chat | None:
        """The chat that this session's outside thread leads to."""
        chat_id = await self._store.read(reserving.chat_of_thread, self.actor)
        return self.chat(chat_id) if chat_id else None

    async def turn(self, turn_id: str, *, reason: str | None = None) -> Turn:
        """Find a turn by its ID alone."""
        chat_id = await self._store.read(reading.locate, self.actor, limits.name("turn ID", turn_id))
        return self.chat(chat_id).turn(turn_id, reason=reason)

    async def list(
        self,
        *,
        archived: bool = False,
        removed: bool = False,
        shared: bool = False,
        agent: str | None = None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Page[ListRow]:
        """The person's list or, instead, the chats that they archived or removed, or that others shared with them."""
        wanted = Query(limits.page_size(limit), archived, limits.optional_name("agent's name", agent))
        if limits.flag("archived", archived) + limits.flag("removed", removed) + limits.flag("shared", shared) > 1:
            raise Invalid("Archived, removed and shared chats are three lists. Ask for one at a time.")
        if removed or shared:
            shelf = shelves.removed if removed else shelves.shared
            return await self._store.read(shelf, self.actor, wanted.agent, limit, cursor)
        return await list_page(self._backend, self.actor, wanted, cursor)

    async def search(self, query: str, *, limit: int = 20, cursor: str | None = None) -> Page[SearchRow]:
        """The chats on the person's list that have all these words in one turn, or in the title. Newest first."""
        wanted, limit = words.Query(query), limits.page_size(limit)
        before: tuple[int, str] | None = cursors.decode(cursor, tuple[cursors.Whole, cursors.Id])
        await self._store.write(finding.authorize, self.actor)
        return await self._store.read(finding.page, self.actor, wanted, limit, before)

    async def rating_totals(
        self, *, agent: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> builtins.list[RatingTotal]:
        """For operators: by agent and day (UTC), newest first. Each day that the bounds touch counts whole."""
        return await self._store.read(ratings.totals, self.actor, agent, since, until)

    async def commented_turns(
        self, *, agent: str | None = None, limit: int = 50, cursor: str | None = None
    ) -> Page[CommentedTurn]:
        """For operators, newest first. A comment comes with a read of its chat."""
        return await self._store.read(ratings.commented, self.actor, agent, limit, cursor)

    async def requests(
        self,
        *,
        chat: str | None = None,
        ids: Sequence[str] | None = None,
        details: bool = True,
        mine: bool = False,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page[Request]:
        """The tenant's open requests, oldest first, with details for a caller who may decide them.

        Seeing details is an audited read, so poll without them, and ask for each new request's once, by `ids`.
        That gives those requests in any state, and so also tells who decided one.
        With `mine`, and always for a guest, they are only those that are put to the caller as their turn's sender.
        """
        run = self._store.write if limits.flag("details", details) else self._store.read
        return await run(requests.open_page, self.actor, chat, limit, cursor, details, ids, limits.flag("mine", mine))

    async def _decide(self, request_id: str, **decision: Any) -> Sent:
        chat_id = await self._store.read(requests.chat_of, self.actor, request_id)
        return await self._sender.send(commands.Decide, chat_id, request=request_id, **decision)

    async def approve(self, request_id: str) -> Sent:
        return await self._decide(request_id)

    async def deny(self, request_id: str, note: str = "") -> Sent:
        """Turn down a tool call, with a note for the model, or a request for more budget."""
        return await self._decide(request_id, approve=False, text=note)

    async def answer(self, request_id: str, text: str) -> Sent:
        return await self._decide(request_id, expects="question", text=text)

    async def grant(
        self, request_id: str, *, tokens: int | None = None, cost: Decimal | float | str | None = None
    ) -> Sent:
        """Add to a turn's budget: by default, the agent's own limit once more."""
        try:
            dollars = None if cost is None else Decimal(str(cost))
            return await self._decide(request_id, expects="budget", tokens=tokens, cost=dollars)
        except InvalidOperation:
            raise Invalid("A grant of cost must be a number of US dollars, such as 0.50.") from None
