"""Every change to a chat and its turns, as one pure function: `decide(state, input)`.

A chat runs one turn at a time, its *current* turn. Later turns wait in its queue. A turn moves like this:

    send, retry, hand over ──► queued ──────────────────► cancelled   stopped, or its router was
       │ (the chat is idle,      │   └──────────────────► failed      its sender lost access, or it expired
       │  or it interrupts)      ▼ BeginQueued
       └─────────────────────► running ───── End ───────► done, failed
                                │   ▲   └─ stop, Fail ──► cancelled, failed
                        Suspend ▼   │ its last open request is settled
                               waiting ─── stop, Fail ──► cancelled, failed

An ended turn never changes state again: a retry is a new turn. Turns run in the order of their numbers.
The chat's own `state` is that of its current turn or, when idle, of the last one that ran.

A message from someone to whom the waiting turn has put a question makes no turn: it settles that request.

An import passes each of its turns through `running` to its end, at that turn's own times, while the chat is reserved.

The turns form a tree, of which one path is the chat (see `versions`). Every new turn joins that path at its head, and
so does a new *version* of an earlier turn. Only as it begins does it take that turn's place: `BeginVersion` sets aside
what is between them, and the turns that are queued follow it. A switch chooses another path while the chat is idle.

A running turn is worked on by *attempts*. Each takes a new `epoch` of the chat, and may write only while that is
still the chat's epoch. So every transition that must silence an attempt raises the epoch. Each resumption after a
wait raises the `round`, which is how the workflow knows to start the turn's activity again.

The caller loads the state, with the parts that `needs` names, and calls `decide`. That raises a refusal, or returns
the new state and the writes. It does no I/O, reads no clock and leaves its arguments unchanged. Whenever a transition
leaves the chat idle with a queue, the caller loads the first queued turn and sends `BeginQueued`, and whenever
`version_to_begin` names a turn, `BeginVersion`. It then commits the writes together with whatever differs in the chat's
row. Content is plain text here, and is sealed on commit.
"""

import uuid
from copy import copy
from typing import Any, Literal, TypeVar, assert_never, cast

from msgspec.structs import replace

from turnkeep.core import access, admission, decisions, files, limits, titles
from turnkeep.core.access_context import AccessContext
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import (
    Decide,
    Edit,
    Mark,
    NewTurn,
    Rate,
    Regenerate,
    RemovePin,
    Rename,
    Retry,
    SendEvent,
    SendTurn,
    Share,
    Stop,
    Switch,
    Unshare,
    checked,
    link_grantee,
    pin_in,
)
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.importing.transcript import imported_turn_id
from turnkeep.core.journal import Reply, WaitKind
from turnkeep.core.memory import Memory
from turnkeep.core.parts import files_in
from turnkeep.core.records import PinRow, RequestRow, TurnRow, as_json, plain, usage_of
from turnkeep.core.refusals import (
    Busy,
    Forbidden,
    Invalid,
    NoContentPermission,
    NotFound,
    OtherAgent,
    Refused,
    TooLarge,
    no_such_chat,
    no_such_member,
    no_such_request,
    no_such_turn,
    refuse,
)
from turnkeep.core.stored_parts import answer_columns
from turnkeep.core.transitions import (
    AttachFiles,
    Audit,
    BeginAttempt,
    BeginQueued,
    BeginVersion,
    Cancel,
    ChoosePath,
    CloseRequests,
    Delay,
    Delete,
    DropContexts,
    End,
    Fail,
    FinishImport,
    HandOver,
    ImportTurn,
    Input,
    Insert,
    LazyField,
    LeaveEmptyPath,
    LoadedChat,
    Lookups,
    Move,
    MoveTurns,
    Pause,
    Received,
    RestOfQueue,
    SetMark,
    SetRating,
    SetShare,
    Spend,
    Summarized,
    Suspend,
    TakeTurnId,
    TitleGenerated,
    Transition,
    TurnsDeleted,
    Update,
    WaitRanOut,
    WorkflowClosed,
    Write,
)
from turnkeep.core.usage import Usage
from turnkeep.core.versions import PathChange

EXPIRED = Failure("expired", "The message expired before it could be answered.")
WAIT_RAN_OUT = Failure("wait_limit", "Nobody gave the turn what it waited for within its wait limit.")
LOST_CALLS = Failure(
    "expired",
    "The failed turn's tool calls are no longer kept: they went with the tool log or a deleted turn. A retry could not "
    "tell which had run. Regenerate it or send a new message, either of which may run them again.",
)
NOBODY_DECIDED = "Nobody decided it in time, so the tool was not run."

_Loaded = TypeVar("_Loaded")


def decide(state: LoadedChat, given: Input) -> Transition:
    machine = _Machine(state)
    turn_id = machine.handle(given)
    return Transition(machine.result(), machine.writes, turn_id)


def needs(state: LoadedChat, given: Input) -> list[LazyField]:
    """The parts of the state that must be loaded before `decide` is given this input."""
    command = given.command if isinstance(given, Received) else None
    interrupts = isinstance(command, NewTurn) and command.if_busy == "interrupt"
    stops = isinstance(command, Stop) and state.current is not None and command.turn in (None, state.current.id)
    cancels = isinstance(given, Cancel) and state.current is not None and state.current.id in given.turn_ids
    may_answer = isinstance(command, SendTurn) and state.chat.deciders
    may_pin = isinstance(command, Retry | Regenerate) or (isinstance(command, SendTurn | Edit) and pin_in(command.text))
    hands_over = isinstance(given, HandOver) or (state.current and state.current.handed_over_to)
    alters_queue = isinstance(command, Stop) or isinstance(given, Cancel | BeginVersion)
    wanted: dict[LazyField, object] = {
        "output": state.current and (interrupts or stops or cancels or isinstance(given, Fail | WaitRanOut)),
        "requests": may_answer
        or isinstance(command, Decide | SendEvent)
        or isinstance(given, Suspend | WaitRanOut | WorkflowClosed),
        "pins": may_pin or isinstance(command, RemovePin),
        "queue": state.rest_of_queue and (interrupts or may_pin or hands_over or alters_queue),
    }
    return [part for part, is_wanted in wanted.items() if is_wanted]


def version_to_begin(state: LoadedChat) -> str | None:
    """If the current turn has yet to take the place of another: that turn's ID."""
    return state.current.replaces if state.current and not state.current.version_of else None


def has_expired(state: LoadedChat) -> bool:
    """The current turn is past retention. Send `Fail(EXPIRED)`, or it keeps the chat busy though nobody can see it."""
    return state.current is not None and not state.retention.keeps(state.current.created_at)


def why_not_attempt(state: LoadedChat, *, has_agent: bool, sender_removed: bool, max_attempts: int) -> Failure | None:
    """Why the running turn must `Fail` rather than have another attempt."""
    if not has_agent:
        return Failure("agent_missing", "No worker has this turn's agent.")
    if state.chat.attempts >= max_attempts:
        started = f"The turn was started {max_attempts} times and never finished."
        return Failure("crashed", f"{started} It may be crashing its worker.")
    if has_expired(state):
        return EXPIRED
    if state.chat.round and sender_removed:  # its tools would act for whoever has the name now
        return Failure("access_lost", "Its sender was removed while the turn waited.")
    return None


def _loaded(part: _Loaded | None) -> _Loaded:
    if part is None:
        raise LookupError("The state machine was given an input without the part of the state that it needs.")
    return part


class _Machine:
    """Changes its own copy of the state, and collects the writes."""

    def __init__(self, state: LoadedChat) -> None:
        self.before, self.now, self.retention = state, state.now, state.retention
        self.chat, self.current = copy(state.chat), copy(state.current)
        self.queue, self.rest_of_queue = [copy(turn) for turn in state.queue], state.rest_of_queue
        self.requests = None if state.requests is None else [copy(request) for request in state.requests]
        self.writes: list[Write] = []

    def result(self) -> LoadedChat:
        chat = self.chat
        chat.current, chat.queued = self.current.number if self.current else 0, self._queue_length()
        if self.current:  # worked out afresh, so that a queued turn which never runs takes the chat over for nobody
            chat.agent = self._last_queued_agent() or self.current.agent
        queued: dict[str, Any] = {"queue": self.queue, "rest_of_queue": self.rest_of_queue}
        return LoadedChat(now=self.now, chat=chat, retention=self.retention, current=self.current, **queued)

    def _queue_length(self) -> int:
        return len(self.queue) + (self.rest_of_queue.count if self.rest_of_queue else 0)

    def _last_queued_agent(self) -> str | None:
        if self.rest_of_queue:
            return self.rest_of_queue.last_agent
        return self.queue[-1].agent if self.queue else None

    def _whole_queue(self) -> list[TurnRow]:
        return _loaded(None if self.rest_of_queue else self.queue)

    def handle(self, given: Input) -> str | None:
        match given:
            case Received():
                turn_id = self._command(given)
                refuse(given.found.over_limit)  # last, since any other refusal takes precedence
                return turn_id
            case HandOver():
                return self._hand_over(given)
            case BeginQueued():
                self._begin_queued(given.message)
            case BeginVersion():
                self._begin_version(given.change)
            case LeaveEmptyPath():
                self._switch_to(given.change)
            case BeginAttempt():
                self.chat.epoch, self.chat.attempts = self.chat.epoch + 1, self.chat.attempts + 1
                if _loaded(self.current).delayed_by:
                    self._update(_loaded(self.current), delayed_by=None)
            case Delay():
                self._update(_loaded(self.current), delayed_by=given.cause)
                self.chat.epoch += 1  # the stream is told of the delay, so no earlier attempt may add to it
            case Summarized():
                self._update(_loaded(self.current), summary_covers=given.covers)
            case Pause():
                self._meter(given.usage)
                # 1 and not 0: the next attempt must not pass for the turn's first.
                self.chat.epoch, self.chat.attempts = self.chat.epoch + 1, 1
            case Suspend():
                self._suspend(given)
            case WaitRanOut():
                self._end_wait(given.context)
            case WorkflowClosed():
                for request in self._open_requests():
                    if (request.kind, request.name) == ("workflow", given.workflow_id):
                        self._settle(request, Reply())
            case End():
                self._end_current(given.ending)
            case Fail():
                self._end_current(replace(_loaded(self.before.output), state="failed", failure=given.failure))
            case Cancel():
                self._cancel(given)
            case TurnsDeleted():
                self._carry_on_without(given)
            case TitleGenerated():
                self._take_generated_title(given)
            case ImportTurn():
                self._import_turn(given)
            case FinishImport():
                self._finish_import(given)
            case _:
                assert_never(given)
        return None

    def _command(self, received: Received) -> str | None:
        command, context, found = received.command, received.context, received.found
        is_first_turn = isinstance(command, SendTurn) and command.opens and self.chat.status == "reserved"
        if not (context.is_live or is_first_turn):
            raise no_such_chat()
        match command:
            case SendTurn():
                return self._send(command, context, found, received.catalog)
            case Retry():
                return self._retry(command, context, found, received.catalog)
            case Regenerate() | Edit():
                return self._add_version(command, context, found, received.catalog)
            case Switch():
                return self._switch(command, context, found)
            case Stop():
                return self._stop(command, context, found)
            case Decide():
                return self._decide_request(command, context, found)
            case SendEvent():
                return self._send_event(command, context, found)
            case Share() | Unshare():
                self._change_share(command, context, found)
            case Rename():
                refuse(self._refusal_for_a_job(), context.refusal(access.RENAME))
                self._set_title(command.title, "person", self.now)
            case Mark():
                refuse(self._refusal_for_a_job(), context.refusal(access.MARK))
                self.writes.append(SetMark(context.caller.id, command.mark))
            case Rate():
                return self._rate(command, context, found)
            case RemovePin():
                self._remove_pin(command, context)
            case _:
                assert_never(command)
        return None

    # A turn joins the chat

    def _send(self, sent: SendTurn, context: AccessContext, found: Lookups, catalog: Catalog) -> str:
        chat, turn_id, is_first = self.chat, sent.turn_id or sent.id, self.chat.status == "reserved"
        if chat.turns < chat.fork_after:  # the copying was cut off
            raise no_such_chat()
        if sent.after not in (None, chat.latest_turn) and found.turn is None:
            raise no_such_turn()
        if found.earlier_use:
            barred = context.refusal(access.START if sent.opens else access.CONTINUE)
            refuse(barred, admission.unless_repeat(sent, found.earlier_use, found.files, in_chat=chat.id))
            if found.earlier_use.answered:
                turn_id = found.earlier_use.answered.turn_id
        elif question := self._question_answered_by(sent, context):
            turn_id = self._answer_by_message(question, sent, context, found)
        else:
            barred = self._start_refusal(context, found) if is_first else context.refusal(access.CONTINUE)
            refuse(
                barred,
                admission.turn_id_used(turn_id)
                if sent.opens and not (is_first or context.relation.in_thread)
                else None,
                None if barred else files.unless_known(sent.files, found.files),
                None if barred else self._pin_refusal(sent),  # it would tell a stranger what is pinned
                *admission.objections(
                    sent, self._thread(chat.agent, found if sent.data_subject else None), catalog, context.caller
                ),
            )
            if is_first:
                chat.trigger, chat.created_at = sent.trigger, self.now
                self._go_live(context)
            self._add_callers_turn(
                sent, context, catalog, opens=is_first, files=files.as_stored(sent.files, found.files)
            )
        if sent.reads_answer:
            self.writes.append(Audit(context, "conversation.view", {"what": "answer"}))
        return turn_id

    def _start_refusal(self, context: AccessContext, found: Lookups) -> Refused | None:
        if not self.chat.forked_from:
            return context.refusal(access.START)
        source = found.fork_source
        return source.refusal(access.FORK) if source and source.is_live else no_such_chat()

    def _retry(self, retry: Retry, context: AccessContext, found: Lookups, catalog: Catalog) -> str:
        chat, failed, turn_id = self.chat, found.turn, retry.turn_id or retry.id
        if failed is None:
            raise no_such_turn()
        # A retry of "the latest turn" that is sent again names the turn that it made.
        if failed.state != "failed" and failed.id != retry.turn_id:
            raise Invalid(f"Only a failed turn can be retried, and this one is {failed.state}. Send a new message.")
        # Starting takes no content permission, so neither does retrying one's own start.
        is_own_start = failed.opens and failed.sender_id == context.caller.id and not chat.forked_from
        context.require(access.START if is_own_start else access.CONTINUE)  # before the text can shape a refusal
        again = SendTurn(
            id=turn_id,
            chat=chat.id,
            actor=retry.actor,
            text=plain(failed.message, "message"),
            files=tuple(file.id for file in files.of_message(failed)),
            agent=failed.agent,
            trigger=chat.trigger,
            if_busy=retry.if_busy,
            context=retry.context,
            notify=retry.notify,
            traceparent=retry.traceparent,
        )
        if found.earlier_use:
            refuse(admission.unless_repeat(again, found.earlier_use, {}, in_chat=chat.id))
            return turn_id
        if failed.set_aside:  # its finished steps answered another conversation
            raise Invalid("That turn is in a version that was set aside. Switch to it first, or regenerate it.")
        if found.lost_calls:
            raise Invalid(LOST_CALLS.sentence)
        refuse(
            self._pin_refusal(again), *admission.objections(again, self._thread(failed.agent), catalog, context.caller)
        )
        chain: dict[str, Any] = {
            "retry_of": failed.retry_of or failed.id,
            "retry_chat_id": failed.retry_chat_id or failed.origin or chat.id,
        }
        if retry.context is None and failed.sender_id == context.caller.id:  # it may hold its sender's credentials
            chain["message_context"] = failed.message_context and plain(failed.message_context, "context")
        self._add_callers_turn(again, context, catalog, opens=is_own_start, files=failed.files, **chain)
        return turn_id

    def _hand_over(self, given: HandOver) -> str:
        """Queue a turn for another agent, as sent by the sender of the router's turn. Only the first call counts."""
        turn, catalog, sender = _loaded(self.current), given.catalog, given.sender
        if turn.handed_over_to:
            return turn.handed_over_to
        router = catalog.find(turn.agent)
        if not (router and router.router) or catalog.find(given.agent.strip()) is router:
            raise OtherAgent(
                "Only the agent that is registered as the router can hand over, and only to another agent."
            )
        address: dict[str, Any] = {"id": given.turn_id, "chat": self.chat.id, "actor": sender.actor}
        following = checked(SendTurn(**address, text=given.message, agent=given.agent, if_busy="queue"))
        refuse(*admission.objections(following, self._thread(turn.agent), catalog, sender.caller))
        passed_on = {"message_context": turn.message_context, "traceparent": turn.traceparent, "notify": turn.notify}
        # A queued version will set the router's turn aside, and must find the hand-over among what follows that.
        first_version = next((at for at, queued in enumerate(self._whole_queue()) if queued.replaces), None)
        self._add_turn(following, sender, catalog, first_version, opens=turn.opens, **passed_on)
        self._update(turn, handed_over_to=given.turn_id)
        return given.turn_id

    def _thread(self, agent: str, found: Lookups | None = None) -> admission.Thread:
        return admission.Thread(
            agent=agent or None,
            subject=plain(found.subject, "subject") if found and found.subject else None,
            is_job=self.chat.trigger is not None,
            latest_turn=self.chat.latest_turn,
            is_busy=self.current is not None,
            queued=self._queue_length(),
        )

    def _add_callers_turn(self, sent: SendTurn, context: AccessContext, catalog: Catalog, **fields: Any) -> None:
        """Unlike a hand-over it may interrupt or pin a fact, and its sender has read the chat."""
        if self.current and sent.if_busy == "interrupt":
            self._end_current(_loaded(self.before.output))
        if fact := _fact_pinned_by(sent):
            self._drop_repeats(fact)
        turn = self._add_turn(sent, context, catalog, **fields)
        if fact:
            self.writes.append(Insert(PinRow(self.chat.id, turn.number, turn.created_at, fact)))
        self._mark_read(context)

    def _mark_read(self, context: AccessContext) -> None:
        if context.caller.is_person and self.chat.owner_id and not self.chat.trigger:
            self.writes.append(SetMark(context.caller.id, "read"))

    def _add_turn(
        self, sent: SendTurn, sender: AccessContext, catalog: Catalog, place: int | None = None, **fields: Any
    ) -> TurnRow:
        """`place` is its index in the queue, by default the end."""
        chat, caller = self.chat, sender.caller
        agent = sent.agent or self._last_queued_agent() or chat.agent
        fields = {"message_context": as_json(sent.context) if sent.context else None, **fields}
        fields = {"traceparent": sent.traceparent, "notify": sent.notify, **fields}
        entry = catalog.find(agent)
        turn = TurnRow(
            chat_id=chat.id,
            number=chat.turns + 1,
            id=sent.turn_id or sent.id,
            tenant_id=chat.tenant_id,
            agent=entry.name if entry else agent,
            shown_tools="\n".join(entry.show_tools if entry else ()) or None,
            sender_id=caller.id,
            sender=caller.name,
            sender_is_person=caller.is_person,
            state="queued" if self.current else "running",
            created_at=max(self.now, chat.last_turn_at),
            parent=chat.head,
            depth=chat.depth + 1,
            message=sent.text,
            **fields,
        )
        chat.turns, chat.last_turn_at = turn.number, turn.created_at
        self._set_head(turn)
        if self.retention.title(chat) is None:
            self._set_title(titles.opening_words(files.message_words(turn)), "opening", turn.created_at)
        if self.current and self.rest_of_queue and place is None:
            self.rest_of_queue = RestOfQueue(self.rest_of_queue.count + 1, turn.agent)
        elif self.current:
            place = len(self.queue) if place is None else place
            self._overtake(self._whole_queue()[place:], turn)
            self.queue.insert(place, turn)
        else:
            self._overtake(self._whole_queue(), turn)
            self._make_current(turn)
        self.writes += [Insert(copy(turn)), TakeTurnId(caller.own_key(turn.id))]
        if sent.files:
            self.writes.append(AttachFiles(copy(turn), sent.files))
        return turn

    def _overtake(self, overtaken: list[TurnRow], turn: TurnRow) -> None:
        """The new turn takes the place of the first of these queued turns, and each of them takes the next one's."""
        moves = []
        for queued in reversed(overtaken):
            moves.append(Move(queued.number, turn.number, turn.parent, turn.depth))
            queued.number, turn.number = turn.number, queued.number
            queued.parent, turn.parent = turn.parent, queued.parent
            queued.depth, turn.depth = turn.depth, queued.depth
        if overtaken:
            self.writes.append(MoveTurns(moves))
            self.chat.latest_turn = overtaken[-1].id

    def _set_head(self, turn: TurnRow) -> None:
        self.chat.head, self.chat.depth, self.chat.latest_turn = turn.number, turn.depth, turn.id

    # Versions

    def _add_version(self, asked: Regenerate | Edit, context: AccessContext, found: Lookups, catalog: Catalog) -> str:
        chat, original, turn_id = self.chat, found.turn, asked.turn_id or asked.id
        if original is None:
            raise no_such_turn()
        context.require(access.CONTINUE)  # before the text can shape a refusal
        author_id = original.author_id or original.sender_id
        if isinstance(asked, Edit) and author_id != context.caller.id:
            raise Forbidden("Only whoever wrote a message can edit it. Send a new one, or fork.")
        if isinstance(asked, Edit) and asked.files is not None:
            named, known = asked.files, found.files
        else:
            known = {file.id: file for file in files.of_message(original)}
            named = tuple(known)
        if isinstance(asked, Edit) and not named:
            limits.message(asked.text)
        again = SendTurn(
            id=turn_id,
            chat=chat.id,
            actor=asked.actor,
            text=asked.text if isinstance(asked, Edit) else plain(original.message, "message"),
            files=named,
            agent=original.agent,
            if_busy=asked.if_busy,
            context=asked.context,
            notify=asked.notify,
            traceparent=asked.traceparent,
        )
        if found.earlier_use:
            # Regenerating "the latest turn", when it is sent again, names the turn that it made.
            names_itself = isinstance(asked, Regenerate) and original.id == turn_id and original.replaces
            replaces = original.replaces if names_itself else original.id
            refuse(admission.unless_repeat(again, found.earlier_use, known, in_chat=chat.id, replaces=replaces))
            return turn_id
        refuse(
            files.unless_known(named, known),
            self._pin_refusal(again, found.pins),
            *admission.objections(again, self._thread(original.agent), catalog, context.caller),
        )
        if self.current and original.number > self.current.number:  # an interrupt would run before it
            raise Busy(
                "That turn is in the queue, behind one that still runs. Stop it and send a new message, or wait."
            )
        self._add_callers_turn(
            again,
            context,
            catalog,
            opens=False,
            replaces=original.id,
            author_id=author_id,
            files=files.as_stored(named, known),
        )
        return turn_id

    def _begin_version(self, change: PathChange) -> None:
        turn, original = _loaded(self.current), copy(change.turn)
        deeper_by = original.depth - turn.depth
        self._choose(change, before=turn.number, deeper_by=deeper_by)
        for following in (turn, *self._whole_queue()):
            following.depth += deeper_by
        self.chat.depth += deeper_by
        if not original.version_of:
            self._update(original, version_of=original.id)
        self._update(turn, parent=original.parent, version_of=original.version_of)
        self._retitle(change.old_opening, change.new_opening or turn)

    def _switch(self, switch: Switch, context: AccessContext, found: Lookups) -> str:
        """Switching to a turn that is chosen changes nothing."""
        if found.turn is None:
            raise no_such_turn()
        refuse(context.refusal(access.CONTINUE), self._refusal_for_a_job())
        if change := found.switch:
            if self.current:
                raise Busy("A turn is still running or waiting. Wait for it or stop it, and then switch.")
            self._switch_to(change)
            self._mark_read(context)
        return switch.turn

    def _switch_to(self, change: PathChange) -> None:
        chat, head = self.chat, change.turn
        chat.state, chat.agent, chat.preview = cast(Any, head.state), head.agent, None
        self._note_activity(_last_words(head), head.created_at)
        self._choose(change, before=chat.turns + 1)
        self._set_head(head)
        self._retitle(change.old_opening, change.new_opening)

    def _choose(self, change: PathChange, *, before: int, deeper_by: int = 0) -> None:
        """The activity count marks the turns that are set aside. It was just raised, so no others have that mark."""
        self.writes.append(ChoosePath(change.path, before, self.chat.activity_count, deeper_by))
        self.chat.failed = max(0, self.chat.failed + change.more_failed)

    def _retitle(self, old: TurnRow | None, new: TurnRow | None) -> None:
        """Unless a person gave it, the title is of the first message, so it goes when that message does."""
        if self.chat.title_source == "person" and self.retention.title(self.chat):
            return
        if old and new and isinstance(new.message, str) and (new.message, new.files) != (old.message, old.files):
            self._set_title(titles.opening_words(files.message_words(new)), "opening", new.created_at)

    # A chat is imported

    def _import_turn(self, given: ImportTurn) -> None:
        chat, imported, now = self.chat, given.turn, self.now
        chat.turns = chat.depth = given.number - 1
        self.now = min(imported.at or now, now)
        known = {file.id: file for file in imported.message_files}
        turn_id = imported_turn_id(chat.id, given.number)
        address: dict[str, Any] = {"id": turn_id, "chat": chat.id, "actor": given.importer.actor}
        sent = SendTurn(**address, text=imported.message, agent=given.agent, files=tuple(known))
        turn = self._add_turn(sent, given.importer, Catalog([]), opens=False, files=files.as_stored(sent.files, known))
        chat.created_at = min(chat.created_at, turn.created_at)
        if imported.pin:
            self.writes.append(Insert(PinRow(chat.id, turn.number, turn.created_at, imported.pin)))
        for file in files_in(imported.parts):
            self.writes.append(AttachFiles(copy(turn), [file.id], of_tools=file not in imported.parts))
        self.now = max(turn.created_at, min(imported.ended_at or now, now))
        self._end_current(imported.ending())
        self.now = now

    def _finish_import(self, given: FinishImport) -> None:
        self._go_live(given.importer)
        if given.title:  # it lasts as long as the imported turns do
            self._set_title(given.title, "person", self.chat.last_turn_at)
        self._mark_read(given.importer)
        self.writes.append(Audit(given.importer, "conversation.imported", {"turns": self.chat.turns}))

    def _go_live(self, opener: AccessContext) -> None:
        chat, caller = self.chat, opener.caller
        chat.status = "live"
        chat.owner_id, chat.owner = (caller.id, caller.name) if caller.is_person else (None, None)

    # A turn begins

    def _begin_queued(self, message: str | Failure) -> None:
        turn = self.queue[0]
        if not self.retention.keeps(turn.created_at):
            message = EXPIRED
        if isinstance(message, Failure):
            self._end_queued(turn, Ending("failed", failure=message))
        else:
            del self.queue[0]
            turn.message = message
            self._update(turn, state="running")
            self._make_current(turn)

    def _make_current(self, turn: TurnRow) -> None:
        self.current = turn
        self.chat.state, self.chat.round, self.chat.attempts = "running", 0, 0
        self._note_activity(files.message_words(turn), turn.created_at)

    # A turn waits, and resumes

    def _suspend(self, given: Suspend) -> None:
        requests = _loaded(self.requests)
        self._meter(given.usage)
        for wait, request_id in zip(given.waits, given.request_ids, strict=True):
            early_events = (
                each for each in requests if (each.key, each.kind, each.name) == (None, wait.kind, wait.name)
            )
            if arrived := next(early_events, None):
                self._update(arrived, key=wait.key)
            else:
                is_senders = wait.to == "sender" and not self.chat.trigger  # nobody is watching a one-off job
                put_to, details = _loaded(self.current).sender_id if is_senders else None, as_json(wait.details)
                self._add_request(
                    request_id, wait.key, wait.kind, wait.name, state="open", put_to=put_to, details=details
                )
        self.chat.wait_until = self.now + round(given.wait_limit * 1e6) if given.wait_limit else 0
        self._set_current_state("waiting")
        self._note_activity()
        self._resume_if_settled()

    def _open_requests(self) -> list[RequestRow]:
        return [request for request in _loaded(self.requests) if request.state == "open"]

    def _end_wait(self, context: AccessContext) -> None:
        """An agent can go on without an approval. It cannot without an answer, an event or budget."""
        overdue = [request for request in self._open_requests() if request.kind != "workflow"]
        for request in overdue:
            facts = {"request": request.id, "kind": request.kind, "name": request.name}
            self.writes.append(Audit(context, "request.expired", facts))
        if any(request.kind != "approval" for request in overdue):
            self._end_current(replace(_loaded(self.before.output), state="failed", failure=WAIT_RAN_OUT))
        else:
            for request in overdue:
                self._settle(request, Reply(approved=False, text=NOBODY_DECIDED))

    def _decide_request(self, decision: Decide, context: AccessContext, found: Lookups) -> str:
        request = found.request
        if request is None or (context.caller.is_guest and request.put_to != context.caller.id):
            raise no_such_request()
        is_dismissed = found.sender_removed and not decision.approve  # of any kind, since the turn then fails
        if not is_dismissed:
            decisions.check_fit(decision, request.kind)
        still_open = [each for each in _loaded(self.requests) if each.id == request.id and each.state == "open"]
        settled = None if still_open else decisions.already_decided(request)
        refuse(decisions.refusal(context, request.kind, request.put_to, sender_removed=found.sender_removed), settled)
        if found.sender_removed and not is_dismissed:
            raise decisions.sender_removed()
        return self._take_decision(still_open[0], decisions.reply_to(request, decision, context.caller.name), context)

    def _take_decision(self, request: RequestRow, reply: Reply, context: AccessContext) -> str:
        self._settle(request, reply)
        facts = {"request": request.id, "kind": request.kind, "name": request.name, "approved": reply.approved}
        self.writes.append(Audit(context, "request.decided", facts))
        return request.turn_id

    def _question_answered_by(self, sent: SendTurn, context: AccessContext) -> RequestRow | None:
        """The oldest that is open to its sender, unless the message interrupts or is for another agent."""
        if not (self.current and decisions.is_put_to(context.caller, self.chat)) or sent.if_busy == "interrupt":
            return None
        is_for_other_agent = (sent.agent or self.current.agent).casefold() != self.current.agent.casefold()
        if is_for_other_agent or (sent.opens and not context.relation.in_thread):
            return None
        own = (each for each in self._open_requests() if (each.kind, each.put_to) == ("question", context.caller.id))
        return next(own, None)

    def _answer_by_message(self, question: RequestRow, sent: SendTurn, context: AccessContext, found: Lookups) -> str:
        context.require(access.DECIDE_OWN)
        if sent.files:
            raise Invalid("This message answers the agent's question, and an answer is text. Send the files after it.")
        reply = decisions.reply_by_message(question, sent.text, context.caller.name)
        refuse(*admission.misplaced(sent, self._thread(self.chat.agent, found if sent.data_subject else None)))
        renewed = {"message_context": sent.context and as_json(sent.context), "notify": sent.notify}
        self._update(_loaded(self.current), **{field: value for field, value in renewed.items() if value})
        self._update(question, answered_as=sent.turn_id or sent.id)
        self.writes.append(TakeTurnId(context.caller.own_key(sent.turn_id or sent.id)))
        self._mark_read(context)
        return self._take_decision(question, reply, context)

    def _send_event(self, event: SendEvent, context: AccessContext, found: Lookups) -> str:
        """An event that comes before its turn waits for it is kept for that turn, as a request with no key."""
        if self.current is None:
            raise NotFound("No turn of this chat is running or waiting, so nothing can take the event.")
        context.require(access.GRANT)
        if found.sender_removed:
            raise decisions.sender_removed()
        requests, reply = _loaded(self.requests), Reply(text=event.payload, by=context.caller.name)
        if waiting := [
            each for each in requests if (each.state, each.kind, each.name) == ("open", "event", event.name)
        ]:
            self._settle(waiting[0], reply)
        elif sum(request.key is None for request in requests) >= limits.EARLY_EVENTS:
            held = f"This turn holds {limits.EARLY_EVENTS} events that it has not waited for."
            raise TooLarge(f"{held} Check the event's name.")
        else:
            request_id = str(uuid.uuid5(uuid.UUID(self.chat.id), f"{self.current.id}\n{event.id}"))
            self._add_request(request_id, None, "event", event.name, state="decided", reply=as_json(reply))
        self.writes.append(Audit(context, "event.sent", {"name": event.name}))
        return self.current.id

    def _add_request(self, request_id: str, key: str | None, kind: WaitKind, name: str, **fields: Any) -> None:
        turn, requests = _loaded(self.current), _loaded(self.requests)
        created_at = max([self.now, *(each.created_at + 1 for each in requests)])  # in order, though clocks differ
        place = turn.tenant_id, turn.chat_id, turn.number, turn.id, turn.created_at
        requests.append(RequestRow(request_id, *place, key, kind, name, created_at=created_at, **fields))
        self.writes.append(Insert(copy(requests[-1])))

    def _settle(self, request: RequestRow, reply: Reply) -> None:
        self._update(request, state="decided", reply=as_json(reply))
        self._resume_if_settled()

    def _resume_if_settled(self) -> None:
        self.chat.deciders = decisions.deciders(self._open_requests())
        self.chat.waits = " ".join(sorted({each.kind for each in _loaded(self.requests) if each.state == "open"}))
        if self.chat.waits in ("", "workflow"):  # a workflow has time limits of its own
            self.chat.wait_until = 0
        if not self.chat.waits:
            self.chat.round += 1
            self._set_current_state("running")

    def _set_current_state(self, state: Literal["running", "waiting"]) -> None:
        self._update(_loaded(self.current), state=state)
        self.chat.state, self.chat.epoch, self.chat.attempts = state, self.chat.epoch + 1, 0

    # A turn ends

    def _stop(self, stop: Stop, context: AccessContext, found: Lookups) -> str:
        """Stopping a turn that has ended changes nothing, so a stop may race with the end."""
        turn = self.current if stop.turn is None and self.current else found.turn
        if turn is None:
            raise no_such_turn()
        relation = replace(context.relation, sent_turn=turn.sender_id == context.caller.id)
        replace(context, relation=relation).require(access.STOP)
        if self.current and self.current.id == turn.id:
            self._end_current(_loaded(self.before.output))
        elif queued := self._queued(turn.id):
            queued.message = turn.message
            self._end_queued(queued, Ending("cancelled"))
            self._note_activity()
        return turn.id

    def _cancel(self, given: Cancel) -> None:
        for queued in [turn for turn in self._whole_queue() if turn.id in given.turn_ids]:
            self._end_queued(queued, Ending("cancelled"))
        if self.current and self.current.id in given.turn_ids:
            self._end_current(_loaded(self.before.output))

    def _queued(self, turn_id: str | None) -> TurnRow | None:
        return next((turn for turn in self._whole_queue() if turn.id == turn_id), None) if turn_id else None

    def _end_current(self, ending: Ending) -> None:
        chat, turn = self.chat, _loaded(self.current)
        if ending.state != "done" and (following := self._queued(turn.handed_over_to)):
            self._withdraw_hand_over(turn, following, router_failed=ending.state == "failed")
        self._write_ending(turn, ending)
        if ending.state != "failed" and not turn.retry_of:  # otherwise a later retry goes on from the journal
            self.writes.append(Delete("journal", turn.number))
        if chat.waits:
            self.writes.append(CloseRequests(turn.number))
        self.current, chat.deciders = None, None
        chat.state, chat.waits, chat.epoch, chat.agent = ending.state, "", chat.epoch + 1, turn.agent
        self._note_activity("" if ending.state == "failed" else ending.answer, turn.created_at)

    def _withdraw_hand_over(self, turn: TurnRow, following: TurnRow, *, router_failed: bool) -> None:
        """If it can, a failure leaves no trace of the hand-over, so that the router's turn is the latest to retry."""
        chat = self.chat
        if router_failed:
            self._update(turn, handed_over_to=None)
        if router_failed and following.number == chat.turns == turn.number + 1:
            self.queue.remove(following)
            self.writes.append(Delete("turn", following.number))
            chat.turns, chat.last_turn_at = turn.number, turn.created_at
            self._set_head(turn)
        else:
            self._end_queued(following, Ending("cancelled"))

    def _end_queued(self, turn: TurnRow, ending: Ending) -> None:
        self.queue.remove(turn)
        self._write_ending(turn, ending)
        self.writes.append(Delete("pin", turn.number))

    def _write_ending(self, turn: TurnRow, ending: Ending) -> None:
        finish = (ending.finish or "complete") if ending.state == "done" else None
        fields: dict[str, Any] = {"state": ending.state, "ended_at": self.now, "finish": finish}
        if failure := ending.failure:
            fields |= {"error_code": failure.code, "error": failure.sentence, "error_detail": failure.detail}
        if ending.state == "failed":
            self.chat.failed += 1
        else:
            message = turn.message if isinstance(turn.message, str) else None
            fields |= answer_columns(message, ending, finish) | {"message_context": None}
            if ending.memory and ending.memory != Memory():
                fields["memory"] = as_json(ending.memory)
            if ending.state == "done" and turn.retry_of:
                self.writes.append(DropContexts(turn.retry_of))
        fields |= self._usage_after(turn, ending.usage) | {"agent_usage": None}
        self._update(turn, **fields, reasoning=ending.reasoning or None)

    # Turns are deleted

    def _carry_on_without(self, given: TurnsDeleted) -> None:
        """The chat keeps its depth, so that a reader can tell that turns are gone."""
        chat, head = self.chat, given.head
        chat.deletions, chat.last_turn_at = chat.deletions + 1, given.last_turn_at
        chat.epoch += 1  # an attempt that was given those turns starts over without them
        if given.switch:
            self._note_activity()
            self._choose(given.switch, before=chat.turns + 1)
            chat.depth = head.depth
        if chat.head != head.number and not self.current:
            chat.state, chat.agent = cast(Any, head.state), head.agent
        chat.head, chat.latest_turn = head.number, head.id
        if chat.title_source != "person" and chat.title_at in given.sent_at:
            opening = given.opening
            is_whole = isinstance(opening.message, str) and not isinstance(opening.files, bytes)
            words = files.message_words(opening) if is_whole else ""
            self._set_title(titles.opening_words(words), "opening", opening.created_at)
        if chat.preview_at in given.sent_at:
            chat.preview, chat.preview_at = titles.preview(_last_words(given.latest)) or None, given.latest.created_at

    # Usage

    def _meter(self, spent: Usage) -> None:
        turn = _loaded(self.current)
        self._update(turn, **self._usage_after(turn, spent))

    def _usage_after(self, turn: TurnRow, spent: Usage) -> dict[str, str]:
        """`spent` is the agent's total for the turn. The turn and the chat get what they have not counted yet."""
        counted = usage_of(turn.agent_usage or "{}")
        if spent.requests < counted.requests:  # a stop knows only the journal, which may lack a request that broke
            return {}
        more = Usage(
            spent.requests - counted.requests,
            spent.input_tokens - counted.input_tokens,
            spent.output_tokens - counted.output_tokens,
            None if spent.cost is None or counted.cost is None else spent.cost - counted.cost,
        )
        return {"agent_usage": as_json(spent), "usage": self._add_usage(turn, more)}

    def _add_usage(self, turn: TurnRow, more: Usage) -> str:
        """Adds it to the chat's usage, and returns the turn's."""
        self.chat.usage = as_json(usage_of(self.chat.usage) + more)
        if more.cost:
            self.writes.append(Spend(more.cost))
        return as_json(usage_of(turn.usage) + more)

    # Titles, ratings, pins and shares

    def _take_generated_title(self, given: TitleGenerated) -> None:
        turn = self.current if self.current and self.current.id == given.turn.id else copy(given.turn)
        self._update(turn, usage=self._add_usage(turn, given.usage))
        if given.title and self.chat.title_source == "opening" and not turn.set_aside:  # a rename stands
            self._set_title(given.title, "model", turn.created_at)

    def _set_title(self, title: str, source: Literal["opening", "model", "person"], at: int) -> None:
        self.chat.title, self.chat.title_source, self.chat.title_at = title, source, at

    def _note_activity(self, said: str = "", said_at: int = 0) -> None:
        chat = self.chat
        chat.activity_at, chat.activity_count = max(self.now, chat.activity_at), chat.activity_count + 1
        if preview := titles.preview(said):
            chat.preview, chat.preview_at = preview, said_at

    def _rate(self, rate: Rate, context: AccessContext, found: Lookups) -> str:
        if found.turn is None:
            raise no_such_turn()
        context.require(access.RATE)
        if found.turn.ended_at is None:
            raise Busy("That turn has not ended. Wait for its answer, and then rate it.")
        self.writes.append(SetRating(found.turn, context.caller.id, rate.rating, rate.comment))
        return rate.turn

    def _kept_pins(self, pins: list[PinRow] | None = None) -> list[PinRow]:
        """By default, of those on the chosen path."""
        pins = _loaded(self.before.pins) if pins is None else pins
        return [pin for pin in pins if self.retention.keeps(pin.created_at)]

    def _pin_refusal(self, sent: SendTurn, pins: list[PinRow] | None = None) -> Refused | None:
        if (fact := _fact_pinned_by(sent)) and len({fact, *(pin.fact for pin in self._kept_pins(pins))}) > limits.PINS:
            return TooLarge(f"A chat holds at most {limits.PINS} pins. Remove one first.")
        return None

    def _drop_repeats(self, fact: str) -> None:
        """Keep two pins of a repeated fact: the oldest, for forks of earlier turns, and the new, which expires last."""
        may_be_stopped = {turn.number for turn in self._whole_queue()}
        repeats = [pin.number for pin in _loaded(self.before.pins) if pin.fact == fact][1:]
        self.writes += [Delete("pin", number) for number in repeats if number not in may_be_stopped]

    def _remove_pin(self, command: RemovePin, context: AccessContext) -> None:
        if not (facts := [pin.fact for pin in self._kept_pins() if pin.number == command.pin]):
            raise NotFound("This chat has no such pin. List its pins for their IDs.")
        context.require(access.CONTINUE)
        self.writes += [Delete("pin", pin.number) for pin in _loaded(self.before.pins) if pin.fact in facts]

    def _change_share(self, command: Share | Unshare, context: AccessContext, found: Lookups) -> None:
        member, is_sharing = found.grantee, isinstance(command, Share)
        if context.caller.is_guest:  # before the name can shape a refusal
            context.require(access.SHARE if is_sharing else access.UNSHARE)
        if command.link:
            grantee_id, named = link_grantee(command.link), {"link": command.link.lower()}
        elif member:
            grantee_id, named = member.id, {str(member.kind): member.name}
        else:
            raise no_such_member("person" if command.person else "team", command.person or command.team or "")
        if is_sharing:
            lacking = NoContentPermission(f"{command.person} lacks the content permission. Ask an admin for it.")
            may_read = not (member and member.kind == "person" and not member.content)
            refuse(context.refusal(access.SHARE), None if may_read else lacking, self._refusal_for_a_job())
        else:
            context.require(access.UNSHARE)
            if command.link and not found.is_shared:  # a mistyped link must not pass for revoked
                raise NotFound(
                    "This chat has no such link, so nothing was revoked. List its shares for the links' IDs."
                )
        is_renewed = is_sharing and found.is_shared and found.is_removed_from_list  # to that person it is new
        if (is_sharing != found.is_shared or is_renewed) and grantee_id != self.chat.owner_id:
            self.writes += [SetShare(grantee_id, False)] if is_renewed else []
            self.writes.append(SetShare(grantee_id, is_sharing))
            self.writes += [SetMark(member.id, None)] if member else []
            self.writes.append(Audit(context, "conversation.shared" if is_sharing else "conversation.unshared", named))

    def _refusal_for_a_job(self) -> Refused | None:
        return admission.not_a_turn() if self.chat.trigger else None

    def _update(self, row: TurnRow | RequestRow, **changes: Any) -> None:
        for field, value in changes.items():
            setattr(row, field, value)
        if changes:
            self.writes.append(Update(copy(row), changes))


def _last_words(turn: TurnRow) -> str:
    return next((each for each in (turn.answer, turn.message) if isinstance(each, str) and each.strip()), "")


def _fact_pinned_by(sent: SendTurn) -> str | None:
    return None if sent.trigger else pin_in(sent.text)
