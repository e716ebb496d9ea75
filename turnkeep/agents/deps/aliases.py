"""One object under two names, as when `deps.current` is also in `deps.orders`.

Changes are restored by value, which would make two objects of it, and a later tool would change only one. So the
aliases are saved beside the changes, and joined again afterwards.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from turnkeep.agents.deps.snapshots import PlainData, Unrestorable, is_mutable, set_member

Route = tuple[Any, ...]
"""A root's name, then attributes, keys and indexes. Unlike a snapshot's path it may lead into a list."""
Alias = tuple[Route, Route]
"""Where an object is met again, and where it was met first."""


def find(data: PlainData, roots: Mapping[str, object], changed: Collection[Route] = ()) -> list[Alias]:
    """What has `changed` is searched last, so that it is joined to what a restore leaves alone."""
    first: dict[int, Route] = {id(root): (name,) for name, root in roots.items()}
    due = deque[tuple[Route, object]](((name,), root) for name, root in roots.items())
    later = deque[tuple[Route, object]]()
    found: list[Alias] = []
    while due or later:
        route, value = (due or later).popleft()
        if len(route) > 1 and not isinstance(value, tuple) and first.setdefault(id(value), route) != route:
            found.append((route, first[id(value)]))
            continue
        for key, member in data.members(value).items():
            if isinstance(member, tuple) or (is_mutable(member) and data.is_plain(member)):
                (later if (*route, key) in changed else due).append(((*route, key), member))
    return found


def is_under(route: Route, paths: Collection[Route]) -> bool:
    return any(route[:length] in paths for length in range(1, len(route) + 1))


def join(data: PlainData, roots: Mapping[str, object], aliases: Collection[Alias]) -> None:
    """Two that now differ stay apart: `deps` has built something else in the first one's place."""
    for route, first in aliases:
        with suppress(LookupError, Unrestorable):  # it is gone, or is held by a tuple or a frozen record
            owner, original = _at(data, roots, route[:-1]), _at(data, roots, first)
            copy, is_ancestor = _member(data, owner, route[-1]), route[: len(first)] == first
            if copy is not original and (is_ancestor or list(_leaves(data, copy)) == list(_leaves(data, original))):
                set_member(owner, route[-1], original)


def _member(data: PlainData, owner: Any, key: Any) -> Any:
    return owner[key] if isinstance(owner, list | tuple | deque) and isinstance(key, int) else data.members(owner)[key]


def _at(data: PlainData, roots: Mapping[str, object], route: Route) -> Any:
    value = roots[route[0]]
    for key in route[1:]:
        value = _member(data, value, key)
    return value


def _leaves(data: PlainData, value: object) -> Iterator[object]:
    """Equal for an object and its copy, also where the class has no `__eq__`."""
    due, seen = [value], set()
    while due:
        if members := data.members(each := due.pop()):
            yield type(each), list(members)
            if id(each) not in seen:
                seen.add(id(each))
                due += members.values()
        else:
            yield each if data.is_plain(each) else id(each)
