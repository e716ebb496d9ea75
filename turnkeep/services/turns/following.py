"""Readers who keep up with running turns. All of a process's share one read, which also proves that access stands."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from sqlalchemy import BigInteger, Executable, cast, select, true

from turnkeep.core import guests
from turnkeep.core.access_context import AccessContext
from turnkeep.core.records import TurnRow
from turnkeep.core.refusals import TurnkeepError
from turnkeep.core.retention import Retention
from turnkeep.core.stream import Event, without_rejected
from turnkeep.services.turns import stream
from turnkeep.store.backstop import ACCESS_STAMP
from turnkeep.store.database import Store
from turnkeep.store.json_table import entries
from turnkeep.store.tables import chats, chunks
from turnkeep.store.transaction import Row, Tx, runs_on_loop

_MOST_EVENTS, _MOST_READERS = 50, 200


class Permit(Struct, frozen=True):
    """A check of a reader's access. It stands for as long as the chat's version and the tenant's stamp do."""

    context: AccessContext
    turn: TurnRow
    access_stamp: str | None

    @property
    def state_mark(self) -> object:
        return self.context.chat.version, self.access_stamp


def _statement(dialect: str) -> Executable:
    wanted = entries(dialect)
    offset, columns = cast(wanted.c.value, BigInteger), (chunks.c.position, chunks.c.event, chunks.c.tool)
    are_next = (chunks.c.chat_id == chats.c.id) & (chunks.c.number == chats.c.current)
    are_next &= (chunks.c.position > offset) & (chunks.c.position <= offset + _MOST_EVENTS)
    query = select(chats.c.id, chats.c.version, ACCESS_STAMP.label("access"))
    query = query.select_from(wanted.join(chats, chats.c.id == wanted.c.key))
    if dialect == "sqlite":
        return query.add_columns(*columns).outerjoin(chunks, are_next)
    # With a plain join, PostgreSQL would read every chunk of every running turn.
    following = select(*columns).where(are_next).order_by(chunks.c.position).limit(_MOST_EVENTS).lateral()
    return query.add_columns(*following.c).outerjoin(following, true())


_NEXT = {dialect: _statement(dialect) for dialect in ("sqlite", "postgresql")}


@runs_on_loop
def _next_events(tx: Tx, readers: Sequence[tuple[Permit, int]]) -> list[list[Event] | None]:
    offsets: dict[str, int] = {}
    for permit, offset in readers:
        offsets[permit.turn.chat_id] = min(offset, offsets.get(permit.turn.chat_id, offset))
    by_chat = defaultdict[str, list[Row]](list)
    for row in tx.all(_NEXT[tx.dialect], entries=json.dumps(offsets)):
        by_chat[row.id].append(row)
    return [_events_for(tx, permit, offset, by_chat[permit.turn.chat_id]) for permit, offset in readers]


def _events_for(tx: Tx, permit: Permit, offset: int, rows: Sequence[Row]) -> list[Event] | None:
    context, turn, chat = permit.context, permit.turn, permit.context.chat
    retention = Retention.of(context.tenant, tx.now)  # as if no hold stood: its release changes no stamp
    if not (retention.keeps(turn.created_at) and retention.keeps_tools(turn.created_at)):
        return None
    if not 0 < len(rows) < _MOST_EVENTS or (rows[0].version, rows[0].access) != (chat.version, permit.access_stamp):
        return None
    new = [row for row in rows if turn.number == chat.current and (row.position or 0) > offset]
    with suppress(TurnkeepError):
        found = stream.opened_events(tx, chat.id, turn.number, offset, new)
        return without_rejected(guests.events_for(context.caller, turn, found))
    return None


class Followers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._asking: dict[asyncio.Future[list[Event] | None], tuple[Permit, int]] = {}
        self._reading: asyncio.Task[None] | None = None

    def events_after(self, permit: Permit, offset: int) -> "asyncio.Future[list[Event] | None]":
        """None if the permit has lapsed or anything is amiss: the reader then reads for itself, with a full check."""
        answer: asyncio.Future[list[Event] | None] = asyncio.get_running_loop().create_future()
        self._asking[answer] = permit, offset
        self._reading = self._reading or asyncio.create_task(self._keep_reading())
        return answer

    async def _keep_reading(self) -> None:
        while self._asking:
            answers = list(self._asking)[:_MOST_READERS]
            readers = [self._asking.pop(answer) for answer in answers]
            found: Sequence[list[Event] | None] = [None] * len(readers)
            with suppress(Exception):
                found = await self._store.read(_next_events, readers)
            for answer, events in zip(answers, found, strict=True):
                if not answer.done():
                    answer.set_result(events)
        self._reading = None
