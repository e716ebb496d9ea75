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

from turnkeep.core.commands import (
    Decide,
    Edit,
    NewTurn,
    Regenerate,
    RemovePin,
    Retry,
    SendEvent,
    SendTurn,
    Stop,
    pin_in,
)
from turnkeep.core.endings import Failure
from turnkeep.core.state_machine import inputs
from turnkeep.core.state_machine.draft import Draft
from turnkeep.core.state_machine.queueing import EXPIRED
from turnkeep.core.state_machine.sending import LOST_CALLS
from turnkeep.core.transitions import (
    BeginVersion,
    Cancel,
    Fail,
    HandOver,
    Input,
    LazyField,
    LoadedChat,
    Received,
    Suspend,
    Transition,
    WaitRanOut,
    WorkflowClosed,
)

__all__ = ["EXPIRED", "LOST_CALLS", "decide", "has_expired", "needs", "version_to_begin", "why_not_attempt"]


def decide(state: LoadedChat, given: Input) -> Transition:
    draft = Draft(state)
    turn_id = inputs.handle(draft, given)
    return Transition(draft.result(), draft.writes, turn_id)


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
