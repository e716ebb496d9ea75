"""Load, decide, commit: the one way in which a chat changes. The deciding is done by `core/state_machine`."""

from collections.abc import Sequence
from functools import cache
from typing import Any, assert_never

from msgspec import structs
from sqlalchemy import Executable, Table, bindparam, case, select, update

from turnkeep.core import access, decisions, files, state_machine, transitions
from turnkeep.core.endings import Failure
from turnkeep.core.records import ChatRow, PinRow, RequestRow, TurnRow
from turnkeep.core.refusals import Corrupt, Refused
from turnkeep.core.stream import Event
from turnkeep.core.transitions import BeginQueued, BeginVersion, Fail, Input, LazyField, LoadedChat, RestOfQueue, Write
from turnkeep.core.wire import Snapshot
from turnkeep.services.access import audit, quotas
from turnkeep.services.access.context import CHAT_QUERY, StoredChat, load_access, lock_chat
from turnkeep.services.chats import pins, ratings
from turnkeep.services.files import attached
from turnkeep.services.lists import marks, outbox
from turnkeep.services.outward import dispatches
from turnkeep.services.turns import lookup, paths, requests, stream
from turnkeep.store import content, tables
from turnkeep.store.content import ChatContent
from turnkeep.store.paging import Query
from turnkeep.store.rows import TURN, TURN_FACTS
from turnkeep.store.tables import chats, turns
from turnkeep.store.topics import list_topic, own_requests_topic, requests_topic, state_topic
from turnkeep.store.transaction import Row, Tx, prefixed

_TABLE_OF: dict[type, Table] = {TurnRow: turns, RequestRow: tables.requests, PinRow: tables.pins}
_DELETED = {"turn": turns, "pin": tables.pins, "journal": tables.journal}
_SEEN_BY_NO_READER = {"epoch", "attempts"}
_SHOWN_IN_LISTS = {"activity_at", "agent", "state", "waits", "deciders", "title", "preview"}
_QUEUE = (
    select(*TURN_FACTS.columns)
    .where(turns.c.chat_id == bindparam("chat"), turns.c.number > bindparam("after"), turns.c.state == "queued")
    .order_by(turns.c.number)
)
_FIRST_OF_QUEUE = _QUEUE.limit(1)


def with_current_turn(query: Query) -> Query:
    is_current = (turns.c.chat_id == chats.c.id) & (turns.c.number == chats.c.current)
    return query.add_columns(*TURN.columns).outerjoin(turns, is_current)


LOAD = with_current_turn(CHAT_QUERY)


def load(tx: Tx, chat_id: str, query: Query = LOAD) -> "ChatChange | None":
    lock_unless_optimistic(tx, chat_id)
    row = tx.one(query, chat=chat_id)
    return ChatChange(tx, row) if row else None


def lock_unless_optimistic(tx: Tx, chat_id: str) -> None:
    """A function that met a conflict runs again in a transaction, and then takes the lock so that it meets no other."""
    if tx.in_transaction:
        lock_chat(tx, chat_id)


class ChatChange:
    """One chat, from its load through any number of inputs to one commit."""

    def __init__(self, tx: Tx, row: Row) -> None:
        """`row` is from a query made by `with_current_turn`."""
        self._tx, self.row = tx, row
        self.tenant, self._stored, retention = StoredChat.of(tx, row)
        self.content = ChatContent(tx, self._stored.id, retention)
        self.state = LoadedChat(now=tx.now, chat=self._stored, retention=retention)
        self.writes: list[Write] = []
        self._committed = 0
        """How many of `writes` an earlier call of `commit` has sent."""
        self.streamed: dict[str, Sequence[Event]] = {}
        """All the events of turns that may end in this change, by ID. An ending folds them."""
        if current := TURN.maybe(row):
            self.state.current = content.opened(self.content.key, turns, current)
        if self._stored.queued:
            self.state.rest_of_queue = RestOfQueue(self._stored.queued, self._stored.agent)
        self._loaded_through = self._stored.current
        """The number after which the rest of the queue begins."""

    @property
    def chat(self) -> ChatRow:
        return self.state.chat

    @property
    def snapshot(self) -> Snapshot:
        snapshot, current = self.chat.snapshot(self.tenant), self.state.current
        if snapshot.version and current and current.agent != snapshot.agent:
            return structs.replace(snapshot, current_agent=current.agent)
        return snapshot

    def apply(self, given: Input) -> str | None:
        """Returns the ID of the turn that the input was about. If it is refused, the change is as it was."""
        turn_id = self._decide(given)
        while not self.state.current and (first := self._first_queued()):
            self._decide(BeginQueued(self._message_of(first)))
        if original_id := state_machine.version_to_begin(self.state):
            self.commit()  # in the same transaction, so that the path is found among the turns as they now stand
            self._decide(BeginVersion(paths.for_version(self._tx, self.chat, original_id)))
        return turn_id

    def _decide(self, given: Input) -> str | None:
        for part in state_machine.needs(self.state, given):
            self._load(part)
        transition = state_machine.decide(self.state, given)
        self.state = transition.state
        self.writes += transition.writes
        return transition.turn_id

    def end_expired_turn(self) -> None:
        if state_machine.has_expired(self.state):
            self.apply(Fail(state_machine.EXPIRED))

    def _load(self, part: LazyField) -> None:
        match part:
            case "requests":
                self.state.requests = requests.of_turn(self._tx, self.chat.id, self.chat.current)
            case "pins":
                self.state.pins = pins.of_any_age(self._tx, self.chat.id)
            case "output":
                lock_chat(self._tx, self.chat.id)  # an attempt adds text without raising the chat's version
                self.state.output, events = stream.output_so_far(self._tx, self.chat.id, self.chat.current)
                if self.state.current:
                    self.streamed[self.state.current.id] = events
            case "queue":
                self._load_queue(only_first=False)
            case _:
                assert_never(part)

    def _first_queued(self) -> TurnRow | None:
        if not self.state.queue:
            self._load_queue(only_first=True)
        return next(iter(self.state.queue), None)

    def _load_queue(self, *, only_first: bool) -> None:
        if not (rest := self.state.rest_of_queue):
            return
        rows = self._tx.all(_FIRST_OF_QUEUE if only_first else _QUEUE, chat=self.chat.id, after=self._loaded_through)
        found = list(map(TURN_FACTS.of, rows))
        if not (only_first and found):  # those that this change has queued are not stored yet
            added = (write.row for write in self.writes[self._committed :] if isinstance(write, transitions.Insert))
            found += [row for row in added if isinstance(row, TurnRow) and row.number > self._loaded_through]
        self._loaded_through = found[-1].number if found else self._loaded_through
        left = rest.count - len(found) if only_first and rows else 0
        self.state.queue = [*self.state.queue, *found]
        self.state.rest_of_queue = structs.replace(rest, count=left) if left > 0 else None

    def _message_of(self, queued: TurnRow) -> str | Failure:
        try:
            if not queued.opens:
                load_access(self._tx, queued.sender_in(self.tenant), self.chat.id).require(access.CONTINUE)
            if queued.replaces and not lookup.find(self.content, queued.replaces):
                return state_machine.EXPIRED
            turn = lookup.find(self.content, queued.id, with_content=True)
            return files.message_words(turn) if turn else state_machine.EXPIRED
        except (Refused, Corrupt) as why:
            return Failure(
                "corrupt" if isinstance(why, Corrupt) else "access_lost", f"The queued message did not run. {why}"
            )

    def commit(self) -> Snapshot:
        """Defer the writes. The chat's own comes first: it locks the chat, and aborts them all if that has changed."""
        writes, self._committed = self.writes[self._committed :], len(self.writes)
        had_waits = self._stored.waits
        self.state.chat = self._stored = save(self._tx, self._stored, self.chat, has_other_writes=bool(writes))
        dispatches.follow_writes(self._tx, self.tenant, self.chat, writes, had_waits=had_waits)
        for write in writes:
            self._write(write)
        return self.snapshot

    def _write(self, write: Write) -> None:
        tx, chat, key = self._tx, self.chat, self.content.key
        match write:
            case transitions.Insert(row):
                table = _TABLE_OF[type(row)]
                tx.insert(table, **content.sealed_values(key, table, structs.asdict(row)))
            case transitions.TakeTurnId(own_key):  # this breaks a unique key if another chat has just taken the ID
                tx.insert(tables.turn_ids, tenant_id=chat.tenant_id, id=own_key, chat_id=chat.id)
            case transitions.Update(row, changes):
                table = _TABLE_OF[type(row)]
                where = {column.name: getattr(row, column.name) for column in table.primary_key}
                values = content.sealed_values(key, table, changes, **where)
                if isinstance(row, TurnRow) and "ended_at" in changes and (events := self.streamed.get(row.id)):
                    values |= stream.fold(tx, row, events)
                tx.update(table, values, **where)
            case transitions.Delete(what, number):
                tx.delete(_DELETED[what], chat_id=chat.id, number=number)
            case transitions.DropContexts(first_turn):
                tx.update(turns, {"message_context": None}, chat_id=chat.id, id=first_turn)
                tx.update(turns, {"message_context": None}, chat_id=chat.id, retry_of=first_turn)
            case transitions.MoveTurns(moves):
                paths.move(tx, chat.id, moves)
            case transitions.ChoosePath():
                paths.choose(tx, chat.id, write)
            case transitions.AttachFiles(turn, file_ids, of_tools):
                attached.attach(self.content, turn, file_ids, of_tools=of_tools)
            case transitions.CloseRequests(number):
                tx.update(tables.requests, {"state": "closed"}, chat_id=chat.id, number=number, state="open")
            case transitions.SetShare(grantee_id, is_shared):
                if is_shared:
                    tx.insert(tables.shares, chat_id=chat.id, grantee_id=grantee_id, created_at=tx.now)
                    marks.restore_for(tx, grantee_id, chat)
                else:
                    tx.delete(tables.shares, chat_id=chat.id, grantee_id=grantee_id)
            case transitions.SetMark(list_id, mark):
                marks.put(tx, list_id, chat, mark)
                tx.topics.add(list_topic(list_id))
            case transitions.SetRating():
                ratings.put(self.content, write)
            case transitions.Spend(cost):
                quotas.spend(tx, self.tenant, cost)
            case transitions.Audit(context, event, facts):
                audit.record(tx, context, event, **facts)
            case _:
                assert_never(write)


@cache
def _guarded_update(columns: tuple[str, ...]) -> Executable:
    # If the version is not the one that was loaded, the CASE gives NULL, which the column does not take.
    version = case((chats.c.version == bindparam("loaded"), bindparam("new_version", type_=chats.c.version.type)))
    values: dict[str, Any] = {column: bindparam(f"new_{column}") for column in columns}
    return update(chats).where(chats.c.id == bindparam("chat")).values(version=version, **values)


def save(tx: Tx, loaded: ChatRow, chat: ChatRow, *, has_other_writes: bool = False) -> ChatRow:
    """Write whichever fields differ, on condition that the chat is still as it was loaded. Returns the new row."""
    changes = {name: value for name, value in structs.asdict(chat).items() if value != getattr(loaded, name)}
    chat = structs.replace(chat, version=loaded.version + bool(changes or has_other_writes))
    # The sweep changes no text, and must get past a chat whose key is damaged.
    has_text = any(isinstance(changes.get(column.name), str) for column in content.sealed_columns(chats))
    values = prefixed("new", content.sealed_values(tx.key(chat.id), chats, changes) if has_text else changes)
    tx.defer(_guarded_update(tuple(changes)), chat=chat.id, loaded=loaded.version, new_version=chat.version, **values)
    if changes.keys() & _SHOWN_IN_LISTS and chat.owner_id and not chat.trigger:
        outbox.add(tx, chat)
        tx.topics.add(list_topic(chat.owner_id))
    if changes.keys() - _SEEN_BY_NO_READER or has_other_writes:
        tx.topics.add(state_topic(chat.id))
    if loaded.waits or chat.waits:
        tx.topics.add(requests_topic(chat.tenant_id))
        tx.topics.update(map(own_requests_topic, decisions.senders_asked(loaded) | decisions.senders_asked(chat)))
    return chat
