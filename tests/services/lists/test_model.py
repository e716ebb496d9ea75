"""Random sends, shares, team changes and marks, on the real system and on a small model of the rules.

`pytest -m scale tests/services/lists/test_model.py` runs many more.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.services.access.helpers import every_row, refusal
from turnkeep import Refused

ROLES = {"ann": "member", "bob": "member", "cy": "operator"}
TEAMS = "red", "blue"
STATES = {"say": "done", "fail": "failed", "refund": "waiting"}
MARKS = {
    "pin": {"pinned": True, "removed": False},
    "unpin": {"pinned": False},
    "archive": {"archived": True},
    "unarchive": {"archived": False},
    "read": {"unread": False, "removed": False},
    "remove": {"removed": True},
    "restore": {"removed": False},
}


@dataclass(eq=False)
class Person:
    """Compared by identity, so that a namesake is someone else."""

    name: str
    content: bool = True
    teams: set = field(default_factory=set)


@dataclass
class Chat:
    id: str
    owner: Person
    title: str
    preview: str = ""
    state: str = ""
    activity: int = 0
    turns: list = field(default_factory=list)
    shares: set = field(default_factory=set)
    """People, and names of teams."""
    marks: dict = field(default_factory=lambda: defaultdict(dict))

    def is_open_to(self, person):
        return person is self.owner or person in self.shares or bool(person.teams & self.shares)

    def refusal(self, person, not_open="forbidden"):
        return "no_content_permission" if not person.content else None if self.is_open_to(person) else not_open

    def take_turn(self, person, verb, text, now):
        self.turns.append((person.name, f"{verb} {text}"))
        self.state, self.activity, self.preview = STATES[verb], now, text if verb == "say" else f"{verb} {text}"
        self.marks[person]["removed"] = False
        for marks in self.marks.values():
            marks["unread"] = True

    def is_listed_for(self, person, removed=False):
        return (person is self.owner or not self.refusal(person)) and self.marks[person].get(
            "removed", False
        ) == removed

    def row(self, person):
        marks, decides = self.marks[person], person.content and ROLES[person.name] == "operator"
        return {
            "id": self.id,
            "title": self.title if person.content else None,
            "preview": self.preview if person.content else None,
            "state": "waiting_for_you" if self.state == "waiting" and decides else self.state,
            "unread": marks.get("unread", True),
            "pinned": marks.get("pinned", False),
            "archived": marks.get("archived", False),
            "shared_with_you": person is not self.owner,
        }


names, verbs, chat_numbers = st.sampled_from(list(ROLES)), st.sampled_from(list(STATES)), st.integers(0, 4)
audiences = st.sampled_from([*TEAMS, *ROLES])
mostly = st.sampled_from([True, True, True, False])


class Tenant(RuleBasedStateMachine):
    def __init__(self, system, loop):
        super().__init__()
        self.loop, self.clock, self.chats = loop, count(1), []
        self.tenant = self.run(system.tenant())
        self.people = {name: Person(name) for name in ROLES}

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def attempt(self, coroutine, expected):
        assert self.run(refusal(coroutine)) == expected
        return expected is None

    def at(self, number, name, by_owner=False):
        """A chat, a person, and that person's handle on the real chat."""
        chat = self.chats[number % len(self.chats)]
        person = self.people[chat.owner.name if by_owner else name]
        return chat, person, self.tenant.as_person(person.name).chat(chat.id)

    @initialize()
    def begin_with_a_chat_in_each_team(self):
        for name, teams in zip(ROLES, ({"red"}, set(TEAMS), {"blue"}), strict=True):
            self.change_person(name, True, teams)
        for number, (name, team) in enumerate(zip(("ann", "cy"), TEAMS, strict=True)):
            self.start(name, "say")
            self.share(number, name, True, team)

    @rule(name=names, content=mostly, teams=st.sets(st.sampled_from(TEAMS)))
    def change_person(self, name, content, teams):
        self.run(self.tenant.put_person(name, role=ROLES[name], content=content, teams=sorted(teams)))
        self.people[name].content, self.people[name].teams = content, set(teams)

    @rule(name=audiences)
    def replace_with_a_namesake(self, name):
        if name in TEAMS:
            self.run(self.tenant.remove_team(name))
            self.run(self.tenant.put_team(name))
            for names in [person.teams for person in self.people.values()] + [chat.shares for chat in self.chats]:
                names.discard(name)
        else:
            self.run(self.tenant.remove_person(name))
            teams, self.people[name] = self.people[name].teams, Person(name)
            self.change_person(name, True, teams)

    @rule(name=names, verb=verbs)
    def start(self, name, verb):
        now = next(self.clock)
        turn = self.run(self.tenant.as_person(name).start("support", f"{verb} {now}"))
        self.run(turn.settled())
        self.chats.append(Chat(turn.chat_id, self.people[name], f"{verb} {now}"))
        self.chats[-1].take_turn(self.people[name], verb, str(now), now)

    @rule(number=chat_numbers, name=names, verb=verbs)
    def send(self, number, name, verb):
        (chat, person, real), now = self.at(number, name), next(self.clock)

        async def settle():
            await (await real.send(f"{verb} {now}", if_busy="interrupt")).settled()

        if self.attempt(settle(), chat.refusal(person)):
            chat.take_turn(person, verb, str(now), now)

    @rule(number=chat_numbers, name=names, by_owner=mostly, audience=audiences)
    def share(self, number, name, by_owner, audience):
        (chat, person, real), guest = self.at(number, name, by_owner), self.people.get(audience)
        lacking = not person.content or (guest and not guest.content)
        expected = "no_content_permission" if lacking else None if person is chat.owner else "forbidden"
        if self.attempt(real.share(**{"person" if guest else "team": audience}), expected):
            if guest or audience not in chat.shares:
                for each in [guest] if guest else [each for each in self.people.values() if audience in each.teams]:
                    if each is not chat.owner:
                        chat.marks[each]["removed"] = False
            chat.shares.add(guest or audience)

    @rule(number=chat_numbers, name=names, by_owner=mostly, audience=audiences)
    def unshare(self, number, name, by_owner, audience):
        (chat, person, real), guest = self.at(number, name, by_owner), self.people.get(audience)
        expected = None if person is chat.owner else "forbidden"
        if self.attempt(real.unshare(**{"person" if guest else "team": audience}), expected):
            chat.shares.discard(guest or audience)

    @rule(number=chat_numbers, name=names, marks=st.lists(st.sampled_from(list(MARKS)), min_size=1, max_size=2))
    def mark(self, number, name, marks):
        chat, person, real = self.at(number, name)
        for mark in marks:
            if self.attempt(real.mark(mark), None if person is chat.owner else chat.refusal(person)):
                chat.marks[person] |= MARKS[mark]

    @invariant()
    def every_list_and_read_agrees(self):
        async def check_all():
            await asyncio.gather(
                *(check(p) for p in self.people.values() for check in (self.check_list, self.check_reads))
            )

        self.run(check_all())

    async def check_list(self, person):
        chats = sorted(self.chats, key=lambda chat: (chat.row(person)["pinned"], chat.activity), reverse=True)
        rows = [chat.row(person) for chat in chats if chat.is_listed_for(person)]
        for archived in (False, True):
            real = await every_row(self.tenant.as_person(person.name).list, archived=archived, limit=2)
            fields = self.chats[0].row(person)
            assert [{name: getattr(row, name) for name in fields} for row in real] == [
                row for row in rows if row["archived"] == archived
            ]
        real = await every_row(self.tenant.as_person(person.name).list, removed=True, limit=2)
        assert {row.id for row in real} == {chat.id for chat in chats if chat.is_listed_for(person, removed=True)}

    async def check_reads(self, person):
        for chat in self.chats:
            try:
                page = await self.tenant.as_person(person.name).chat(chat.id).read()
                found = [(turn.sender, turn.message) for turn in page.turns]
            except Refused as refused:
                found = refused.code
            not_open = "reason_required" if ROLES[person.name] == "operator" else "forbidden"
            assert found == (chat.refusal(person, not_open) or chat.turns)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("database", "examples", "steps"),
    [("postgres", 3, 15), pytest.param("sqlite", 30, 40, marks=[pytest.mark.scale, pytest.mark.timeout(1800)])],
)
async def test_the_system_and_a_model_of_the_rules_agree_on_every_list_and_read(system, examples, steps):
    loop = asyncio.get_running_loop()
    options = settings(
        max_examples=examples,
        stateful_step_count=steps,
        phases=[Phase.generate],  # shrinking would take minutes, and a failing run prints its steps
        suppress_health_check=list(HealthCheck),
    )
    await asyncio.to_thread(run_state_machine_as_test, lambda: Tenant(system, loop), settings=options)
