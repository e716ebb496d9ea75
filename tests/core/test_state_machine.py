"""The chat's state machine, with a few dictionaries in place of the database."""

import uuid
from copy import deepcopy
from decimal import Decimal
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from turnkeep.core import commands, state_machine, transitions
from turnkeep.core.access import Caller, Relation
from turnkeep.core.access_context import AccessContext
from turnkeep.core.catalog import Catalog, Entry
from turnkeep.core.commands import Actor
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.journal import Wait
from turnkeep.core.records import ChatRow, PinRow, RequestRow, TenantRow, TurnRow, usage_of
from turnkeep.core.refusals import AlreadyDecided, Busy, Forbidden, Refused
from turnkeep.core.retention import Retention
from turnkeep.core.stream import ENDED
from turnkeep.core.transitions import (
    BeginQueued,
    End,
    Fail,
    HandOver,
    LoadedChat,
    Lookups,
    Pause,
    Received,
    RestOfQueue,
    Suspend,
)
from turnkeep.core.usage import Usage

CATALOG = Catalog([Entry(name="router", kind="harness", router=True), Entry(name="sales", kind="harness")])
TENANT, KIM = TenantRow("t", "acme", None, "k"), Actor("acme", "person", "kim")
DONE, FAILED = Ending("done", "Fine"), Ending("failed", failure=Failure("agent_error", "It failed."))


class Chat:
    """Loads, decides and commits. It loads only what `needs` asks for."""

    def __init__(self):
        self.row, self.retention = ChatRow(str(uuid.UUID(int=1)), "t", "reserved", 0), Retention()
        self.turns, self.pins, self.requests, self.now, self.writes = {}, {}, {}, 0, []
        self.may_run = True

    def context(self, *, owner=True):
        caller = Caller("kim" if owner else "lee", "kim", is_person=True, role="operator", content=True)
        return AccessContext(KIM, TENANT, caller, self.row, Relation(owner=owner), self.retention)

    def load(self):
        queue = [replace(turn, message=b"") for _, turn in sorted(self.turns.items()) if turn.state == "queued"]
        current = self.turns.get(self.row.current)
        return LoadedChat(now=self.now, chat=self.row, retention=self.retention, current=current, queue=queue)

    def apply(self, given):
        self.now += 1
        state = self.load()
        parts = {
            "requests": [each for each in self.requests.values() if each.number == self.row.current],
            "pins": [pin for _, pin in sorted(self.pins.items())],
            "output": Ending("cancelled", "So far"),
        }
        whole, known = state.queue, 1 if isinstance(given, BeginQueued) else self.now % 2
        if rest := whole[known:]:
            state = replace(state, queue=whole[:known], rest_of_queue=RestOfQueue(len(rest), rest[-1].agent))
        for part in state_machine.needs(state, given):
            state = replace(
                state, **{"queue": whole, "rest_of_queue": None} if part == "queue" else {part: parts[part]}
            )
        before = deepcopy(state)
        try:
            transition = state_machine.decide(state, given)
        finally:
            assert state == before
        self.row, self.writes = transition.state.chat, transition.writes
        for write in transition.writes:
            self.write(write)
        stored, loaded = self.load().queue, transition.state.queue
        assert [(each.number, each.id) for each in loaded] == [(each.number, each.id) for each in stored[: len(loaded)]]
        assert self.row.queued == len(stored)
        assert not (stored and self.row.current) or self.row.agent == stored[-1].agent
        if self.row.queued and not self.row.current:
            message = self.turns[stored[0].number].message
            self.apply(BeginQueued(message if self.may_run else Failure("access_lost", "It did not run.")))
        return transition.turn_id

    def write(self, write):
        match write:
            case transitions.Insert(RequestRow() as row):
                self.requests[row.id] = row
            case transitions.Insert(TurnRow() | PinRow() as row):
                rows = self.turns if isinstance(row, TurnRow) else self.pins
                assert row.number not in rows
                rows[row.number] = row
            case transitions.Update(RequestRow() as row, changes):
                self.requests[row.id] = replace(self.requests[row.id], **changes)
            case transitions.Update(row, changes):
                assert self.turns[row.number].id == row.id
                assert "state" not in changes or self.turns[row.number].state not in ENDED
                self.turns[row.number] = replace(self.turns[row.number], **changes)
            case transitions.Delete("turn" | "pin" as what, number):
                (self.turns if what == "turn" else self.pins).pop(number, None)
            case transitions.MoveTurns(moves):
                for move, rows in product(moves, (self.turns, self.pins)):
                    assert move.to not in rows
                    if move.number in rows:
                        rows[move.to] = replace(rows.pop(move.number), number=move.to)
            case transitions.CloseRequests():
                self.requests |= {each.id: replace(each, state="closed") for each in self.open_requests()}

    def open_requests(self):
        return [each for each in self.requests.values() if each.state == "open"]

    def command(self, kind, found=None, *, owner=True, **fields):
        command = kind(id=f"c{self.now}", chat=self.row.id, actor=KIM, **fields)
        return self.apply(Received(command, self.context(owner=owner), CATALOG, found or Lookups()))

    def send(self, text="Hi", **fields):
        first = {"opens": True, "agent": "router"} if self.row.status == "reserved" else {}
        return self.command(commands.SendTurn, text=text, **(first | fields))

    def about(self, kind, number, **fields):
        return self.command(kind, Lookups(turn=self.turns[number]), turn=self.turns[number].id, **fields)

    def wait(self, *kinds, usage=Usage()):  # noqa: B008
        waits = [Wait(f"{kind}{self.now}", kind, "name") for kind in kinds]
        self.apply(Suspend(waits, [f"r{self.now}-{n}" for n in range(len(waits))], usage))

    def approve(self, request):
        self.command(commands.Decide, Lookups(request=request), request=request.id)

    def hand_over(self):
        return self.apply(HandOver("sales", "Hi", f"h{self.now}", self.context(), CATALOG))

    def states(self):
        return [turn.state for _, turn in sorted(self.turns.items())]


@pytest.fixture
def chat():
    made = Chat()
    made.send("First words")
    return made


def test_the_first_turn_brings_a_reserved_chat_to_life(chat):
    assert (chat.row.status, chat.row.owner, chat.row.title, chat.states()) == (
        "live",
        "kim",
        "First words",
        ["running"],
    )


def test_a_second_turn_is_refused_or_runs_when_the_first_has_ended(chat):
    with pytest.raises(Busy):
        chat.send()
    with pytest.raises(Forbidden):
        chat.send(owner=False)
    chat.send(if_busy="queue")
    assert chat.states() == ["running", "queued"]
    chat.apply(End(DONE))
    assert (chat.states(), chat.turns[1].finish) == (["done", "running"], "complete")


def test_a_turn_resumes_in_a_new_round_once_every_request_is_settled(chat):
    chat.wait("approval", "approval")
    first, second = chat.open_requests()
    chat.approve(first)
    assert (chat.row.state, chat.row.waits) == ("waiting", "approval")
    with pytest.raises(AlreadyDecided):
        chat.approve(first)
    chat.approve(second)
    assert (chat.states(), chat.row.waits, chat.row.round) == (["running"], "", 1)


def test_an_event_that_comes_early_settles_the_wait_for_it(chat):
    chat.command(commands.SendEvent, name="name", payload="Here")
    chat.wait("event")
    assert (chat.states(), chat.row.round, len(chat.requests)) == (["running"], 1, 1)


def test_a_pause_silences_its_attempt_and_uses_up_none(chat):
    for _ in range(20):
        chat.apply(transitions.BeginAttempt())
        assert not state_machine.why_not_attempt(chat.load(), has_agent=True, sender_removed=False, max_attempts=3)
        claimed = chat.row.epoch
        chat.apply(Pause(Usage()))
        assert (chat.states(), chat.row.round, chat.row.attempts, chat.row.epoch > claimed) == (["running"], 0, 1, True)


def test_usage_is_counted_once_through_a_pause_a_title_and_the_end(chat):
    chat.apply(Pause(Usage(1, 10, 1, Decimal(1))))
    chat.apply(transitions.TitleGenerated(chat.turns[1], "Title", Usage(1, 5, 5, Decimal(1))))
    chat.apply(End(replace(DONE, usage=Usage(3, 30, 3, Decimal(3)))))
    assert usage_of(chat.turns[1].usage) == usage_of(chat.row.usage) == Usage(4, 35, 8, Decimal(4))


@pytest.mark.parametrize(("ending", "is_kept"), [(DONE, False), (FAILED, True)])
def test_a_journal_is_kept_only_where_a_retry_could_use_it(chat, ending, is_kept):
    chat.apply(End(ending))
    assert (transitions.Delete("journal", 1) not in chat.writes) == is_kept


def test_a_retry_of_a_retry_names_the_turn_that_failed_first(chat):
    for number in (1, 2):
        chat.apply(End(FAILED))
        chat.about(commands.Retry, number)
    assert (chat.turns[3].retry_of, chat.turns[3].retry_chat_id) == (chat.turns[1].id, chat.row.id)


def test_a_router_that_fails_with_a_turn_queued_behind_its_hand_over_still_withdraws_it(chat):
    chat.hand_over()
    chat.send(if_busy="queue")
    chat.apply(Fail(FAILED.failure))
    assert (chat.states(), chat.turns[1].handed_over_to) == (["failed", "cancelled", "running"], None)


def test_a_queued_turn_that_never_runs_takes_the_chat_over_for_nobody(chat):
    chat.send(agent="sales", if_busy="queue")
    assert chat.row.agent == "sales"
    chat.may_run = False
    chat.apply(End(DONE))
    assert (chat.states(), chat.row.agent, chat.row.state) == (["done", "failed"], "router", "done")


def test_expiry_goes_down_the_queue(chat):
    for _ in range(2):
        chat.send(if_busy="queue")
    chat.retention = Retention(oldest=chat.turns[3].created_at)
    assert state_machine.has_expired(chat.load())
    chat.apply(Fail(state_machine.EXPIRED))
    assert [turn.error_code for turn in chat.turns.values()] == ["expired", "expired", None]


def take_step(chat, step, pick):
    number, is_running = pick % chat.row.turns + 1, chat.row.state == "running"
    match step:
        case "refuse" | "queue" | "interrupt":
            chat.send(f"pin: fact {pick % 3}" if pick % 2 else "Hi", if_busy=step)
        case "stop":
            chat.about(commands.Stop, number)
        case "retry":
            chat.about(commands.Retry, number, if_busy=("queue", "interrupt")[pick % 2])
        case "approve" if chat.requests:
            chat.approve(list(chat.requests.values())[pick % len(chat.requests)])
        case "event":
            chat.command(commands.SendEvent, name="name")
        case "bar":
            chat.may_run = not chat.may_run
        case "done" | "failed" if is_running:
            chat.apply(End(replace(DONE if step == "done" else FAILED, usage=Usage(chat.now, pick))))
        case "wait" if is_running:
            chat.wait(*("approval", "event", "budget")[: pick % 3 + 1], usage=Usage(chat.now, pick))
        case "hand over" if is_running:
            chat.hand_over()


STEPS = (
    "refuse",
    "queue",
    "interrupt",
    "stop",
    "retry",
    "approve",
    "event",
    "bar",
    "done",
    "failed",
    "wait",
    "hand over",
)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 59)), min_size=15, max_size=40))
def test_whatever_happens_the_chat_agrees_with_its_turns(steps):
    chat, ran = Chat(), []
    chat.send()
    for step, pick in steps:
        before, current = chat.row, chat.turns.get(chat.row.current)
        try:
            take_step(chat, step, pick)
        except Refused:
            assert chat.row == before
        row, turns = chat.row, [turn for _, turn in sorted(chat.turns.items())]
        assert [turn.number for turn in turns] == list(range(1, row.turns + 1))
        assert [turn.number for turn in turns if turn.state in ("running", "waiting")] == [row.current][
            : bool(row.current)
        ]
        assert all(0 < row.current < turn.number for turn in turns if turn.state == "queued")
        assert (row.queued, row.failed) == (chat.states().count("queued"), chat.states().count("failed"))
        assert (row.latest_turn, row.last_turn_at) == (turns[-1].id, max(turn.created_at for turn in turns))
        assert usage_of(row.usage) == sum((usage_of(turn.usage) for turn in turns), Usage())
        assert row.waits.split() == sorted({each.kind for each in chat.open_requests()})
        assert (row.state == "waiting") == bool(row.waits)
        assert all((turn.error_code is not None) == (turn.state == "failed") for turn in turns)
        assert all(chat.turns[number].message == f"pin: {pin.fact}" for number, pin in chat.pins.items())
        if (
            current
            and current.state == "running"
            and (row.current, row.round, row.state) != (before.current, before.round, "running")
        ):
            assert row.epoch > before.epoch  # its attempt can write no more
        ran += [row.current] if row.current else []
    assert ran == sorted(ran)
