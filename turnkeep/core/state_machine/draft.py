"""The state as an input is changing it."""

from copy import copy
from typing import Any, Literal, TypeVar

from turnkeep.core import admission, titles
from turnkeep.core.access_context import AccessContext
from turnkeep.core.records import RequestRow, TurnRow, plain
from turnkeep.core.refusals import Refused
from turnkeep.core.transitions import LoadedChat, Lookups, SetMark, Update, Write

_Loaded = TypeVar("_Loaded")


def loaded(part: _Loaded | None) -> _Loaded:
    if part is None:
        raise LookupError("The state machine was given an input without the part of the state that it needs.")
    return part


class Draft:
    """A copy of the state, and the writes so far."""

    def __init__(self, state: LoadedChat) -> None:
        self.before, self.now, self.retention = state, state.now, state.retention
        self.chat, self.current = copy(state.chat), copy(state.current)
        self.queue, self.rest_of_queue = [copy(turn) for turn in state.queue], state.rest_of_queue
        self.requests = None if state.requests is None else [copy(request) for request in state.requests]
        self.writes: list[Write] = []

    def result(self) -> LoadedChat:
        chat = self.chat
        chat.current, chat.queued = self.current.number if self.current else 0, self.queue_length()
        if self.current:  # worked out afresh, so that a queued turn which never runs takes the chat over for nobody
            chat.agent = self.last_queued_agent() or self.current.agent
        queued: dict[str, Any] = {"queue": self.queue, "rest_of_queue": self.rest_of_queue}
        return LoadedChat(now=self.now, chat=chat, retention=self.retention, current=self.current, **queued)

    def update(self, row: TurnRow | RequestRow, **changes: Any) -> None:
        for field, value in changes.items():
            setattr(row, field, value)
        if changes:
            self.writes.append(Update(copy(row), changes))

    def set_head(self, turn: TurnRow) -> None:
        self.chat.head, self.chat.depth, self.chat.latest_turn = turn.number, turn.depth, turn.id

    def set_title(self, title: str, source: Literal["opening", "model", "person"], at: int) -> None:
        self.chat.title, self.chat.title_source, self.chat.title_at = title, source, at

    def note_activity(self, said: str = "", said_at: int = 0) -> None:
        chat = self.chat
        chat.activity_at, chat.activity_count = max(self.now, chat.activity_at), chat.activity_count + 1
        if preview := titles.preview(said):
            chat.preview, chat.preview_at = preview, said_at

    def mark_read(self, context: AccessContext) -> None:
        if context.caller.is_person and self.chat.owner_id and not self.chat.trigger:
            self.writes.append(SetMark(context.caller.id, "read"))

    def go_live(self, opener: AccessContext) -> None:
        chat, caller = self.chat, opener.caller
        chat.status = "live"
        chat.owner_id, chat.owner = (caller.id, caller.name) if caller.is_person else (None, None)

    def queued(self, turn_id: str | None) -> TurnRow | None:
        return next((turn for turn in self.whole_queue() if turn.id == turn_id), None) if turn_id else None

    def queue_length(self) -> int:
        return len(self.queue) + (self.rest_of_queue.count if self.rest_of_queue else 0)

    def last_queued_agent(self) -> str | None:
        if self.rest_of_queue:
            return self.rest_of_queue.last_agent
        return self.queue[-1].agent if self.queue else None

    def whole_queue(self) -> list[TurnRow]:
        return loaded(None if self.rest_of_queue else self.queue)

    def thread(self, agent: str, found: Lookups | None = None) -> admission.Thread:
        return admission.Thread(
            agent=agent or None,
            subject=plain(found.subject, "subject") if found and found.subject else None,
            is_job=self.chat.trigger is not None,
            latest_turn=self.chat.latest_turn,
            is_busy=self.current is not None,
            queued=self.queue_length(),
        )

    def refusal_for_a_job(self) -> Refused | None:
        return admission.not_a_turn() if self.chat.trigger else None
