"""The tree of keys, unwrapped on demand. An ID always names the same material: rotation makes a new ID."""

import threading
from collections.abc import Callable

from cachetools import TTLCache
from msgspec import Struct

from turnkeep.codecs.envelope import Key, wrapping_context
from turnkeep.codecs.root import RootKey
from turnkeep.core.refusals import NotFound, TurnkeepError

CACHED_KEYS, CACHED_SECONDS = 10_000, 30


class KeyUnknown(TurnkeepError):
    """The store has never heard of this key."""


class KeyDestroyed(NotFound):
    """The key was there, and has been erased. A call that overlaps an erasure is refused with this."""


class KeyRecord(Struct, frozen=True):
    id: str
    parent_id: str | None
    """None: wrapped by the root key."""
    wrapped: bytes | None
    """None: destroyed."""


Load = Callable[[str], KeyRecord | None]


class Keyring:
    def __init__(self, root: RootKey) -> None:
        self._root = root
        self._cache: TTLCache[str, Key] = TTLCache(CACHED_KEYS, CACHED_SECONDS)
        self._lock = threading.Lock()

    def cached(self, key_id: str) -> Key | None:
        with self._lock:
            return self._cache.get(key_id)

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()

    def key(self, key_id: str, load: Load) -> Key:
        if key := self.cached(key_id):
            return key
        record = load(key_id)
        try:
            material = self.unwrap(_alive(key_id, record), load)
        except (KeyUnknown, KeyDestroyed):  # a rotation may have moved it to a new parent since it was read
            material = self.unwrap(_alive(key_id, load(key_id)), load)
        key = Key(key_id, material)
        with self._lock:
            self._cache[key_id] = key
        return key

    def wrap(self, key_id: str, material: bytes, parent_id: str | None, load: Load) -> bytes:
        context = wrapping_context(key_id)
        return self.key(parent_id, load).seal(material, context) if parent_id else self._root.wrap(material, context)

    def unwrap(self, record: KeyRecord, load: Load) -> bytes:
        wrapped, context = record.wrapped or b"", wrapping_context(record.id)
        if record.parent_id:
            return self.key(record.parent_id, load).open(wrapped, context)
        return self._root.unwrap(wrapped, context)


def _alive(key_id: str, record: KeyRecord | None) -> KeyRecord:
    if record is None:
        raise KeyUnknown(f"The database has no key {key_id}. Is this the database that the other processes use?")
    if record.wrapped is None:
        raise KeyDestroyed("What you asked for has been erased, or has expired. Check its ID.")
    return record
