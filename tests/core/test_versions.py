"""The state machine's flags, counts and links, against a tree that is kept in the plainest way."""

import random
from copy import copy
from itertools import count

import pytest
from msgspec.structs import replace

from turnkeep.core import state_machine, transitions, versions
from turnkeep.core.access import Caller, Relation
from turnkeep.core.access_context import AccessContext
from turnkeep.core.catalog import Catalog, Entry
from turnkeep.core.commands import Actor, Edit, Regenerate, SendTurn, Stop, Switch
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.records import ChatRow, TenantRow, TurnRow
from turnkeep.core.refusals import Busy
from turnkeep.core.transitions import BeginQueued, BeginVersion, End, LoadedChat, Lookups, Received

KIM, TENANT = Actor("acme", "person", "kim"), TenantRow("acme", "acme", None, "key")
CALLER, CATALOG = Caller("kim", "kim", True, "member", True), Catalog([Entry(name="bot", kind="harness")])


class Model:
    """Turns by their IDs, and every path that was ever the chat, the last being it now."""

    def __init__(self):
        self.parent, self.paths, self.waiting = {}, [[]], []
        self.replaces, self.family, self.failed, self.stopped = {}, {}, set(), set()
        self.current = None

    @property
    def shown(self):
        return self.paths[-1] + self.waiting

    def ancestry(self, turn):
        return [*self.ancestry(self.parent[turn]), turn] if turn else []

    def add(self, turn, replaces, if_busy):
        if (self.current and if_busy == "refuse") or replaces in self.waiting:
            return False
        self.replaces[turn], self.family[turn] = replaces, turn
        if self.current and if_busy == "interrupt":
            # It takes the first queued turn's place, and each of those moves to the next one's.
            moved = iter([turn, *(each for each in self.waiting if each not in self.stopped)])
            self.waiting = [each if each in self.stopped else next(moved) for each in self.waiting] + list(moved)
            self.current = None
        else:
            self.waiting.append(turn)
        self.advance()
        return True

    def advance(self):
        while self.waiting and not self.current:
            turn = self.waiting.pop(0)
            self.parent[turn] = self.paths[-1][-1] if self.paths[-1] else None
            if turn not in self.stopped:
                self.current = turn
                if original := self.replaces[turn]:
                    self.parent[turn], self.family[turn] = self.parent[original], self.family[original]
            self.paths.append(self.ancestry(turn))

    def end(self, state):
        self.failed |= {self.current} if state == "failed" else set()
        self.current = None
        self.advance()

    def switch(self, turn):
        if turn not in self.shown:
            if self.current:
                return False
            self.paths.append(next(path for path in reversed(self.paths) if turn in path))
        return True


class Machine:
    """The state machine, with a dict for the table of turns."""

    def __init__(self):
        self.state, self.rows = LoadedChat(now=1, chat=ChatRow("chat", "acme", "reserved", 1)), {}

    def turn(self, number):
        return self.rows.get(number)

    def first_of(self, set_aside):
        return next(row for row in self.in_order() if row.set_aside == set_aside)

    def in_order(self):
        return [self.rows[number] for number in sorted(self.rows)]

    def named(self, turn_id):
        return next(row for row in self.rows.values() if row.id == turn_id)

    def on(self, path):
        ends = {0: path.leaves_after} | {segment.set_aside: segment.through for segment in path.segments}
        return [row for row in self.in_order() if row.number <= ends.get(row.set_aside, 0)]

    def change(self, path, turn, before):
        now = [row for row in self.in_order() if not row.set_aside and row.number < before]
        more = sum(row.state == "failed" for row in self.on(path)) - sum(row.state == "failed" for row in now)
        return versions.PathChange(path=path, turn=copy(turn), more_failed=more)

    def command(self, command):
        found = Lookups(turn=copy(self.named(command.turn)) if getattr(command, "turn", None) else None)
        if isinstance(command, Switch) and found.turn.set_aside:
            head = [row for row in self.in_order() if row.set_aside == found.turn.set_aside][-1]
            found.switch = self.change(versions.path_through(self, head), head, self.state.chat.turns + 1)
        context = AccessContext(KIM, TENANT, CALLER, self.state.chat, Relation(owner=True))
        try:
            self.apply(Received(command, context, CATALOG, found))
        except Busy:
            return False
        return True

    def apply(self, given):
        self.decide(given)
        if self.state.queue and not self.state.current:
            self.decide(BeginQueued(self.state.queue[0].message))
        if original_id := state_machine.version_to_begin(self.state):
            original = self.named(original_id)
            path = versions.path_before(self, original)
            self.decide(BeginVersion(self.change(path, original, self.state.chat.current)))

    def decide(self, given):
        transition = state_machine.decide(replace(self.state, pins=[], output=Ending("cancelled")), given)
        self.state = transition.state
        for write in transition.writes:
            match write:
                case transitions.Insert(TurnRow() as row):
                    self.rows[row.number] = row
                case transitions.Update(row, changes):
                    self.rows[row.number] = replace(self.rows[row.number], **changes)
                case transitions.MoveTurns(moves):
                    for each in moves:
                        moved = self.rows.pop(each.number)
                        self.rows[each.to] = replace(moved, number=each.to, parent=each.parent, depth=each.depth)
                case transitions.ChoosePath(path, before, set_aside, deeper_by):
                    staying = {row.number for row in self.on(path)}
                    for row in self.rows.values():
                        if row.number >= before:
                            row.depth += deeper_by
                        else:
                            row.set_aside = 0 if row.number in staying else row.set_aside or set_aside


def step(choose, model, machine, new_id):
    address = {"id": new_id, "chat": "chat", "actor": KIM}
    known, if_busy = choose.choice(list(model.family)), choose.choice(["refuse", "queue", "queue", "interrupt"])
    queued = [turn for turn in model.waiting if turn not in model.stopped]
    match choose.choice(["send", "send", "regenerate", "edit", "switch", "switch", "stop", "end", "end", "end", "end"]):
        case "send":
            assert machine.command(SendTurn(**address, text="Hi", if_busy=if_busy)) == model.add(new_id, None, if_busy)
        case "regenerate" | "edit" as verb:
            kind, text = (Edit, {"text": "Other"}) if verb == "edit" else (Regenerate, {})
            was_taken = machine.command(kind(**address, turn=known, if_busy=if_busy, **text))
            assert was_taken == model.add(new_id, known, if_busy)
        case "switch":
            assert machine.command(Switch(**address, turn=known)) == model.switch(known)
        case "stop" if queued:
            model.stopped.add(stopped := choose.choice(queued))
            machine.command(Stop(**address, turn=stopped))
        case "end" if model.current:
            state = choose.choice(["done", "done", "failed"])
            machine.apply(End(Ending(state, failure=Failure("agent_error", "No.") if state == "failed" else None)))
            model.end(state)


@pytest.mark.parametrize("seed", range(20))
def test_any_run_of_commands_leaves_the_tree_that_the_model_has(seed):
    choose, model, machine, ids = random.Random(seed), Model(), Machine(), map(str, count(1))
    machine.command(SendTurn(id="0", chat="chat", actor=KIM, text="Hi", opens=True, agent="bot"))
    model.add("0", None, "refuse")
    for _ in range(120):
        step(choose, model, machine, next(ids))
        chat, chosen = machine.state.chat, [row for row in machine.in_order() if not row.set_aside]
        assert [row.id for row in chosen] == model.shown
        assert [(row.depth, row.parent) for row in chosen] == list(enumerate([0, *(r.number for r in chosen[:-1])], 1))
        assert (chat.head, chat.depth, chat.latest_turn) == (chosen[-1].number, len(chosen), model.shown[-1])
        assert chat.failed == len(model.failed & set(model.shown))
        assert {row.id: row.version_of or row.id for row in machine.in_order()} == model.family
        some = machine.named(choose.choice(list(model.parent)))
        assert [row.id for row in machine.on(versions.path_through(machine, some))] == model.ancestry(some.id)
    assert len(chosen) < len(machine.rows)
