"""The plain data in an agent's dependencies, as places that can be compared, saved and set.

Dataclasses, models and dicts are opened up, so that a field which no tool changed keeps the value that it is built with
next time. Lists, sets and single values are taken whole. All else, such as a client or a lock, is opaque: it is known
only by its identity, and is never saved.
"""

import dataclasses
import io
import pickle
import sys
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache, reduce
from pathlib import PurePath
from types import BuiltinFunctionType, SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID
from weakref import WeakValueDictionary

import msgspec
from pydantic import AnyUrl, BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import Url

from turnkeep.core.journal import DepsPath

_VALUES = (
    *(type(None), str, bytes, bytearray, int, float, complex, Decimal, Fraction, range),
    *(date, time, timedelta, tzinfo, UUID, PurePath, Enum, AnyUrl, Url, Secret, SecretStr, SecretBytes),
    *(dict, list, tuple, set, frozenset, deque),
)
_CLOSERS = "close", "aclose", "__exit__", "__aexit__"
_LARGE_DICT = 1000
"""A larger one is taken whole, which is far quicker than key by key."""

_seen_classes: WeakValueDictionary[str, type] = WeakValueDictionary()


class Unrestorable(Exception):
    """Says which value, and why."""


class Place(NamedTuple):
    value: Any
    content: bytes
    """Equal for as long as nothing has changed. For what is opened up, it names the class alone."""


Snapshot = dict[DepsPath, Place]


def _is_record(value: object) -> bool:
    is_declared = dataclasses.is_dataclass(value) or hasattr(type(value), "__attrs_attrs__")
    return not isinstance(value, type) and (
        is_declared or isinstance(value, BaseModel | msgspec.Struct | SimpleNamespace)
    )


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        return {**(value.__pydantic_private__ or {}), **dict(value)}
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    named = {name: getattr(value, name) for name in slots if not name.startswith("__") and hasattr(value, name)}
    return named | getattr(value, "__dict__", {})


def is_mutable(value: object) -> bool:
    return isinstance(value, dict | list | set | deque | bytearray) or not isinstance(value, _VALUES)


def can_be_closed(value: object) -> bool:
    return any(hasattr(type(value), name) for name in _CLOSERS)


@cache
def _is_uninstalled(package: str) -> bool:
    """Whether it is source beside the app, and neither Python's nor an installed library."""
    file = getattr(module := sys.modules.get(package), "__file__", None)
    places = [file] if file else list(getattr(module, "__path__", ()))
    is_installed = any({"site-packages", "dist-packages"} & set(PurePath(place).parts) for place in places)
    return bool(places) and not is_installed and package not in {"turnkeep", *sys.stdlib_module_names}


class PlainData:
    """Tells plain data from opaque objects, for one agent's dependencies."""

    def __init__(self, own_packages: Collection[str]) -> None:
        self._own_packages = own_packages
        self._built_with: dict[int, object] = {}
        """The libraries' objects that the app's own held when they were built, such as locks and loggers."""
        self._is_building = False

    def is_plain(self, value: object) -> bool:
        return isinstance(value, _VALUES) or _is_record(value) or self._is_own_plain_object(value)

    def _is_own(self, value: object) -> bool:
        package = type(value).__module__.partition(".")[0]
        return (package in self._own_packages or _is_uninstalled(package)) and not callable(value)

    def _is_own_plain_object(self, value: object) -> bool:
        """An object of the app's own class, unless it is the app's own client.

        A client holds a library's object, and either can be closed or got that object later, as by connecting.
        """
        if not self._is_own(value):
            return False
        held = {
            id(each): each
            for each in _attributes(value).values()
            if not (isinstance(each, _VALUES) or _is_record(each) or self._is_own(each))
        }
        if self._is_building:
            self._built_with |= held
        return not held or (held.keys() <= self._built_with.keys() and not can_be_closed(value))

    def members(self, value: object) -> Mapping[Any, Any]:
        """What plain data holds, by key, index or attribute."""
        if isinstance(value, dict):
            return dict(value)
        if isinstance(value, list | tuple | deque):
            return dict(enumerate(list(value)))
        is_open = not isinstance(value, _VALUES) and (_is_record(value) or self._is_own(value))
        return _attributes(value) if is_open else {}

    def first_snapshot(self, name: str, root: object) -> Snapshot:
        """Of dependencies that have just been built."""
        self._is_building = True
        try:
            return self.snapshot(name, root)
        finally:
            self._is_building = False

    def snapshot(self, name: str, root: object) -> Snapshot:
        for _ in range(10):
            try:
                return dict(self._places((name,), root, ()))
            except RuntimeError:  # a sync tool resized a dict or a set meanwhile, in its thread
                continue
        return {(name,): Place(root, b"")}

    def _places(self, path: DepsPath, value: Any, above: tuple[int, ...]) -> Iterator[tuple[DepsPath, Place]]:
        inner = None if id(value) in above else self._inside(value, is_root=not above)
        if inner is None:
            yield path, Place(value, b"" if id(value) in above else self._content(value))
            return
        yield path, Place(value, type(value).__qualname__.encode())
        for key, each in list(inner.items()):
            yield from self._places((*path, key), each, (*above, id(value)))

    def _inside(self, value: Any, *, is_root: bool) -> Mapping[Any, Any] | None:
        if isinstance(value, dict):
            is_simple = len(value) <= _LARGE_DICT and all(type(key) is str or _is_small_int(key) for key in value)
            return value if is_simple else None
        if isinstance(value, _VALUES):
            return None
        is_open = _is_record(value) or (self._is_own(value) if is_root else self._is_own_plain_object(value))
        return _attributes(value) if is_open else None

    def _content(self, value: object) -> bytes:
        try:
            return self.dumps(value, None)
        except Unrestorable:
            return b"%d" % id(value)

    def dumps(self, value: object, known: Mapping[int, DepsPath] | None) -> bytes:
        """An opaque object must be among those `known`, by its ID. With None, the bytes serve only to compare."""
        buffer = io.BytesIO()
        try:
            _Pickler(buffer, self, known).dump(value)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise Unrestorable(str(error)) from None
        return buffer.getvalue()


def _is_small_int(key: object) -> bool:
    return type(key) is int and abs(key) < 2**63


def _opaque(place: object) -> Any:
    """Stands in a pickle for an opaque object. `_Unpickler` puts the one that was built again in its place."""


def _find_class(name: str) -> type:
    module, _, qualified = name.partition(":")
    found = reduce(lambda outer, part: getattr(outer, part, None), qualified.split("."), sys.modules.get(module))
    if isinstance(found, type):
        return found
    if seen := _seen_classes.get(name):  # one that was defined in a function
        return seen
    raise Unrestorable(f"The class {name} is no longer there.")


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, data: PlainData, known: Mapping[int, DepsPath] | None) -> None:
        super().__init__(file, protocol=5)
        self._data, self._known = data, known

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type):
            name = f"{obj.__module__}:{obj.__qualname__}"
            _seen_classes[name] = obj
            return _find_class, (name,)
        is_plumbing = isinstance(obj, BuiltinFunctionType) or getattr(obj, "__module__", "") in (__name__, "copyreg")
        if is_plumbing or self._data.is_plain(obj):
            return NotImplemented
        if self._known is None:
            return _opaque, (id(obj),)
        if id(obj) in self._known:
            return _opaque, (self._known[id(obj)],)
        raise Unrestorable(f"A value of type {type(obj).__name__} is not plain data.")


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, built: Snapshot) -> None:
        super().__init__(io.BytesIO(pickled))
        self._built = built

    def find_class(self, module: str, name: str) -> Any:
        if name == _opaque.__name__:
            return lambda path: self._built[path].value
        return _find_class if name == _find_class.__name__ else super().find_class(module, name)


def loads(pickled: bytes, built: Snapshot) -> Any:
    """Only for what `dumps` made: it comes from the journal, whose seal no one can forge without the chat's key."""
    try:
        return _Unpickler(pickled, built).load()
    except Exception as error:
        raise Unrestorable(str(error)) from None


def differences(before: Snapshot, after: Snapshot) -> set[DepsPath]:
    """The outermost places that were added, removed or changed."""
    changed = before.keys() ^ after.keys()
    changed |= {path for path in before.keys() & after.keys() if _differs(before[path], after[path])}
    return outermost(changed | _reordered(before, after))


def _differs(old: Place, new: Place) -> bool:
    return old.content != new.content or (old.value is not new.value and is_mutable(new.value))


def _reordered(before: Snapshot, after: Snapshot) -> set[DepsPath]:
    """The dicts whose order would be wrong if their new keys were just added at the end."""
    if list(before) == list(after):
        return set()
    expected, actual = defaultdict(list), defaultdict(list)
    for path in before | after:
        if path in after:
            expected[path[:-1]].append(path)
    for path in after:
        actual[path[:-1]].append(path)
    return {path for path in actual if path and actual[path] != expected[path] and isinstance(after[path].value, dict)}


def outermost(paths: Collection[DepsPath]) -> set[DepsPath]:
    return {path for path in paths if not any(path[:length] in paths for length in range(1, len(path)))}


def overlap(paths: Collection[DepsPath], others: Collection[DepsPath]) -> list[DepsPath]:
    """Those of the paths that lead to, through or into one of the others."""
    return [path for path in paths if any(path[: len(other)] == other[: len(path)] for other in others)]


def put(built: Snapshot, path: DepsPath, values: Mapping[DepsPath, Any], *, in_place: bool) -> None:
    """Give a place its saved value, or remove it if it has none."""
    present = built[path].value if in_place and path in built else None
    if path in values and type(present) is type(values[path]) and isinstance(present, list | set | deque | dict):
        present.clear()  # in place, since the agent may hold it under another name as well
        present.extend(values[path]) if isinstance(present, list | deque) else present.update(values[path])
    elif path[:-1] not in built:
        raise Unrestorable(f"The dependencies no longer have {spelled(path[:-1] or path)}.")
    elif path in values:
        set_member(built[path[:-1]].value, path[-1], values[path])
    elif path in built:
        owner = built[path[:-1]].value
        owner.pop(path[-1]) if isinstance(owner, dict) else delattr(owner, str(path[-1]))


def set_member(owner: Any, key: str | int, value: object) -> None:
    try:
        if isinstance(owner, dict | list | deque):
            owner[key] = value  # type: ignore[index]
        elif isinstance(owner, BaseModel) and key in type(owner).model_fields:
            vars(owner)[key] = value  # it was validated when the tool set it
            owner.model_fields_set.add(str(key))
        else:
            setattr(owner, str(key), value)
    except (AttributeError, TypeError, ValueError) as error:
        raise Unrestorable(str(error)) from None


def spelled(path: DepsPath) -> str:
    return ".".join(["deps", *map(str, path[1:])])
