"""Works out which tool call changed what, and makes the same changes again when that call is replayed.

The dependencies are compared with their last snapshot whenever a call starts or stops running. A change belongs to
the calls that ran since. That is one call, unless sync tools ran side by side in threads: their changes cannot be told
apart, which matters only if one of them finishes and another does not.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Generator
from dataclasses import dataclass
from types import coroutine
from typing import Any, TypeVar

from turnkeep.agents.deps import aliases, snapshots
from turnkeep.agents.deps.snapshots import PlainData, Snapshot, Unrestorable, outermost, overlap, spelled
from turnkeep.core.journal import DepsChanges, DepsPath
from turnkeep.core.limits import MIB

Result = TypeVar("Result")

_SAVED_BYTES = 16 * MIB
_ALIASES: DepsPath = ()
"""The key of the aliases among the saved values. No place has this path."""


@dataclass
class _Root:
    value: object
    build_again: Callable[[], Awaitable[object]] | None
    second_build: Snapshot | None = None


def is_within(key: str, outer: str) -> bool:
    return key == outer or key.startswith(outer + "/")


class DepsTracker:
    def __init__(self, next_order: int) -> None:
        self._roots: dict[str, _Root] = {}
        self._packages = {"__main__"}
        self._data = PlainData(self._packages)
        self._latest: Snapshot = {}
        self._opaque: dict[int, DepsPath] = {}
        self._built: list[Snapshot] = []
        """Keeps the objects of `_opaque` alive, so that their IDs stay theirs."""
        self._running: set[str] = set()
        self._touched: defaultdict[str, dict[DepsPath, bytes]] = defaultdict(dict)
        """For each unfinished call: the places that it may have changed, with a hash of what they held before."""
        self._disputed: defaultdict[str, list[DepsPath]] = defaultdict(list)
        self._next_order = next_order
        self.threads = Counter[str]()
        """How many functions each call is running in other threads."""
        self._had_threads: set[str] = set()

    def watch(
        self, run_key: str, deps: object, build_again: Callable[[], Awaitable[object]] | None = None, package: str = ""
    ) -> None:
        """`package` is that of the function which builds them."""
        if isinstance(deps, str | int | float | None) or any(root.value is deps for root in self._roots.values()):
            return
        self._packages.add(package)
        if not snapshots.can_be_closed(deps):  # else the whole of it is a client
            self._packages.add(type(deps).__module__.partition(".")[0])
        self._packages -= {"builtins", "types", "collections"}
        self._roots[run_key] = _Root(deps, build_again)
        self._built.append(built := self._data.first_snapshot(run_key, deps))
        self._latest |= built
        self._opaque |= {id(place.value): path for path, place in built.items()}

    def _root_values(self) -> dict[str, object]:
        return {name: root.value for name, root in self._roots.items()}

    def _snapshot(self) -> Snapshot:
        each_root = (self._data.snapshot(key, root.value) for key, root in self._roots.items())
        return {path: place for snapshot in each_root for path, place in snapshot.items()}

    def _attribute(self, running_here: str | None = None) -> None:
        """Put down all changes since the last look to the call that ran on the event loop, and those in threads."""
        if not self._roots:
            return
        suspects = (self._had_threads | {running_here} - {None}) or self._running
        self._had_threads = set(+self.threads)
        before, self._latest = self._latest, self._snapshot()
        for path in snapshots.differences(before, self._latest) if suspects else ():
            for key in suspects:
                self._touched[str(key)].setdefault(path, _hash_at(before, path))

    def note_thread(self, key: str) -> None:
        self.threads[key] += 1
        self._had_threads.add(key)

    async def run(self, key: str, call: Awaitable[Result]) -> Result:
        self._attribute()
        self._running.add(key)
        try:
            return await self._stepwise(key, call)
        finally:
            self._running.discard(key)

    @coroutine
    def _stepwise(self, key: str, call: Awaitable[Result]) -> Generator[Any, Any, Result]:
        """Await a call, and look before and after each stretch that it runs, if another call runs beside it."""
        steps, resume, value = call.__await__(), "send", None
        while True:
            if self._has_company(key):
                self._attribute()
            try:
                awaited = getattr(steps, resume)(value)
            except StopIteration as end:
                self._attribute(key)
                return end.value  # type: ignore[no-any-return]
            if self._has_company(key):
                self._attribute(key)
            try:
                resume, value = "send", (yield awaited)
            except BaseException as thrown:
                resume, value = "throw", thrown

    def _has_company(self, key: str) -> bool:
        return bool(self._roots) and any(
            not (is_within(key, other) or is_within(other, key)) for other in self._running
        )

    def pause(self, key: str) -> None:
        """The call waits, and will run again from its start."""
        if key in self._running:
            self._attribute(key)
            self._running.discard(key)

    def finish(self, key: str) -> tuple[DepsChanges | None, Unrestorable | None]:
        """What the call and the calls inside it have changed, and whether a replay has made that wrong."""
        for inner in [name for name in self._roots if is_within(name, key)]:
            del self._roots[inner]
        self._latest = {path: place for path, place in self._latest.items() if path[0] in self._roots}
        touched = {path: old for path, old in self._touched.pop(key, {}).items() if path[0] in self._roots}
        if not touched:
            return None, None
        self._next_order += 1
        if twice := overlap(touched, self._disputed.pop(key, ())):
            why = f"Tools that ran side by side both changed {spelled(twice[0])}, and one of them had to run again."
            return DepsChanges(self._next_order, problem=why), Unrestorable(why)
        self._hand_outwards(key, touched)
        return self._changes(key, touched), None

    def _changes(self, key: str, touched: dict[DepsPath, bytes]) -> DepsChanges:
        position = {path: number for number, path in enumerate(self._latest)}  # so that a dict's keys keep their order
        paths = sorted(outermost(touched), key=lambda path: (position.get(path, -1), str(path)))
        others = {other: overlap(paths, its) for other, its in self._touched.items() if not is_within(key, other)}
        try:
            values = self._save(paths)
        except Unrestorable as problem:
            return DepsChanges(self._next_order, problem=f"A tool changed {', '.join(map(spelled, paths))}. {problem}")
        before = [(path, touched[path]) for path in paths]
        return DepsChanges(self._next_order, before, values, unfinished={k: v for k, v in others.items() if v})

    def _hand_outwards(self, key: str, touched: dict[DepsPath, bytes]) -> None:
        """Once an outer call has finished, the calls inside it are not replayed."""
        for outer in self._running:
            if is_within(key, outer):
                self._touched[outer] = touched | self._touched[outer]

    def _save(self, paths: Collection[DepsPath]) -> bytes:
        values = {path: self._latest[path].value for path in paths if path in self._latest}
        changed = set(paths)
        found = aliases.find(self._data, self._root_values(), changed)
        values[_ALIASES] = [alias for alias in found if aliases.is_under(alias[0], changed)]
        if len(saved := self._data.dumps(values, self._opaque)) > _SAVED_BYTES:
            raise Unrestorable("That is over 16 MiB.")
        return saved

    async def restore(
        self, key: str, changes: DepsChanges, is_finished: Callable[[str], bool], newer: object | None = None
    ) -> None:
        """`newer` is an object that other turns have changed since. What they wrote in it is not overwritten."""
        if changes.problem:
            raise Unrestorable(changes.problem)
        for other, paths in changes.unfinished.items():
            if not is_finished(other):
                self._disputed[other] += paths
        for name in {str(path[0]) for path, _ in changes.before}:
            if (root := self._roots.get(name)) is None:
                raise Unrestorable("The agent is no longer given the dependencies that its tools changed.")
            if root.build_again and root.second_build is None:
                root.second_build = self._data.first_snapshot(name, await root.build_again())
        self._attribute()
        values = snapshots.loads(changes.values, self._latest)
        # To refill a list that has two names would change it under the other too.
        named_twice = {route for alias in aliases.find(self._data, self._root_values()) for route in alias}
        for path, old in changes.before:
            if newer is not None and self._is_inside(path, newer) and _hash_at(self._latest, path) != old:
                raise Unrestorable(f"A later turn has changed {spelled(path)} in the chat's state too.")
            is_shared = self._outlives_the_turn(path)
            if not is_shared or _hash_at(self._latest, path) == old:
                in_place = is_shared or len(path) == 1 or path not in named_twice
                snapshots.put(self._latest, path, values, in_place=in_place)
        aliases.join(self._data, self._root_values(), values[_ALIASES])
        self._latest = self._snapshot()
        self._hand_outwards(key, dict(changes.before))

    def _is_inside(self, path: DepsPath, holder: object) -> bool:
        places = (self._latest.get(path[:end]) for end in range(1, len(path) + 1))
        return any(place and place.value is holder for place in places)

    def _outlives_the_turn(self, path: DepsPath) -> bool:
        """Two builds share such an object, as with a cache. To put back an old value would undo other turns' work."""
        second = self._roots[str(path[0])].second_build
        if second is None:  # a nested agent's dependencies, which only its tool can build
            return True
        holders = [path[:-1], *([path] if path in second and isinstance(second[path].value, list | dict | set) else [])]
        return any(at in second and at in self._latest and second[at].value is self._latest[at].value for at in holders)


def _hash_at(snapshot: Snapshot, path: DepsPath) -> bytes:
    return hashlib.sha256(snapshot[path].content).digest()[:12] if path in snapshot else b""
