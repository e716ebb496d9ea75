"""Which turns a worker takes, and how long the others wait before they ask again.

While a worker has room it takes any turn, unless one with a better claim is waiting: a chat's before a job's, and that
of a tenant or sender who has less than half as many running. A full worker still has a reserve, of which each tenant
and sender may use only a fraction of what is left. So some is always left, however long the running turns last.
"""

import heapq
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

ALWAYS_ROOM = 32
"""So many turns run however slow the event loop is: with fewer, they are hardly the cause."""
NEW_TURNS, NEW_SECONDS = 64, 1
"""A turn's load shows only once its model answers, so a worker takes on only so many at a time."""
_SMALLEST_RESERVE = 4
_ASKS_A_SECOND = 50
"""How often all the waiting turns together ask again."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 300


class Claimant(NamedTuple):
    tenant: str
    sender: str
    is_job: bool = False


@dataclass(eq=False)
class Place:
    """What one running turn holds."""

    taken_at: float
    is_reserve: bool = False
    holder: Claimant | None = None


class _Tally:
    """Turns by tenant and sender. It keeps no entry that has come to zero."""

    def __init__(self) -> None:
        self.tenants: Counter[str] = Counter()
        self.senders: dict[str, Counter[str]] = {}

    def add(self, who: Claimant, number: int) -> None:
        senders = self.senders.setdefault(who.tenant, Counter())
        senders[who.sender] += number
        self.tenants[who.tenant] += number
        if not senders[who.sender]:
            del senders[who.sender]
        if not senders:
            del self.senders[who.tenant], self.tenants[who.tenant]

    def of(self, tenant: str, sender: str) -> int:
        return self.senders[tenant][sender] if tenant in self.senders else 0


class Shares:
    def __init__(self, max_turns: int) -> None:
        self._max_turns = max_turns
        self.usual_turns = max(1, max_turns * 2 // 3)
        """The most that run outside the reserve."""
        self.running = self._reserve_used = 0
        self._new: dict[Place, None] = {}
        self._running, self._in_reserve = _Tally(), _Tally()
        self._waiting_chats, self._waiting_jobs = _Tally(), _Tally()
        self._waiting: dict[str, tuple[Claimant, float]] = {}
        self._deadlines: list[tuple[float, str]] = []

    # Running

    def take_uncontested(self, now: float, *, is_slow: bool) -> Place | None:
        """A place for anyone, if there is room and nobody waits. `assign` it once its holder is known."""
        return None if self.waiting(now) or self._is_full(now, is_slow) else self._place(now)

    def take(self, who: Claimant, now: float, *, is_slow: bool) -> Place | None:
        self._forget_overdue(now)
        has_room = not (self._is_full(now, is_slow) or self._must_give_way(who))
        if not (has_room or self._may_use_reserve(who)):
            return None
        place = self._place(now, is_reserve=not has_room)
        self.assign(place, who)
        return place

    def assign(self, place: Place, who: Claimant) -> None:
        if place.holder is None:
            place.holder = who
            self._count(place, 1)

    def release(self, place: Place) -> None:
        self.running -= 1
        self._reserve_used -= place.is_reserve
        self._new.pop(place, None)
        self._count(place, -1)

    def _place(self, now: float, *, is_reserve: bool = False) -> Place:
        place = Place(now, is_reserve)
        self.running += 1
        self._reserve_used += is_reserve
        self._new[place] = None
        return place

    def _count(self, place: Place, number: int) -> None:
        if place.holder:
            self._running.add(place.holder, number)
            if place.is_reserve:
                self._in_reserve.add(place.holder, number)

    def _is_full(self, now: float, is_slow: bool) -> bool:
        while self._new and (oldest := next(iter(self._new))).taken_at < now - NEW_SECONDS:
            del self._new[oldest]
        if self.running - self._reserve_used >= self.usual_turns:
            return True
        return self.running >= ALWAYS_ROOM and (is_slow or len(self._new) >= NEW_TURNS)

    def _must_give_way(self, who: Claimant) -> bool:
        if who.is_job and self._waiting_chats.tenants:
            return True
        waiting, running = self._waiting_jobs if who.is_job else self._waiting_chats, self._running
        half_of_tenant, half_of_sender = running.tenants[who.tenant] // 2, running.of(who.tenant, who.sender) // 2
        if half_of_tenant and any(running.tenants[other] < half_of_tenant for other in waiting.tenants):
            return True
        others = waiting.senders.get(who.tenant, ()) if half_of_sender else ()
        return any(running.of(who.tenant, other) < half_of_sender for other in others)

    def _may_use_reserve(self, who: Claimant) -> bool:
        size = max(_SMALLEST_RESERVE, (self.running - self._reserve_used) // 2)
        left = min(size, self._max_turns - self.usual_turns) - self._reserve_used
        own = self._running.tenants[who.tenant] if who.is_job else self._running.of(who.tenant, who.sender)
        return 4 * own < left and self._in_reserve.tenants[who.tenant] < left

    # Waiting

    def note_waiting(self, chat_id: str, who: Claimant, until: float) -> None:
        """After `until` the turn is taken to have been stopped, or to have found another worker."""
        self.forget(chat_id)
        self._waiting[chat_id] = who, until
        self._waiting_like(who).add(who, 1)
        heapq.heappush(self._deadlines, (until, chat_id))

    def forget(self, chat_id: str) -> None:
        if found := self._waiting.pop(chat_id, None):
            who, _ = found
            self._waiting_like(who).add(who, -1)

    def waiting(self, now: float) -> int:
        self._forget_overdue(now)
        return len(self._waiting)

    def pause_for(self, who: Claimant) -> float:
        """Each tenant, and each sender within it, gets to ask equally often: a long backlog slows only its own."""
        waiting = self._waiting_like(who)
        behind = len(waiting.tenants) * len(waiting.senders.get(who.tenant, ())) * waiting.of(who.tenant, who.sender)
        return min(max(behind / _ASKS_A_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _waiting_like(self, who: Claimant) -> _Tally:
        return self._waiting_jobs if who.is_job else self._waiting_chats

    def _forget_overdue(self, now: float) -> None:
        while self._deadlines and self._deadlines[0][0] < now:
            until, chat_id = heapq.heappop(self._deadlines)
            if chat_id in self._waiting and self._waiting[chat_id][1] == until:
                self.forget(chat_id)
