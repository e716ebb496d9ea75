"""The root key, which wraps every other key."""

import base64
import hashlib
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Protocol

from turnkeep.codecs.envelope import Key, key_id_of, new_material
from turnkeep.core.refusals import Misconfigured

_PREFIX, _IN_VAULT = "tk1_", "vault:"
_ENTRY = re.compile(r"""[^\s,"'\ufeff]+""")
_SHAPE = re.compile(_PREFIX + "[A-Za-z0-9_-]{43}")


class RootKey(Protocol):
    """Implement this to keep the root key in a key service. Both methods are called from threads, and may block."""

    def wrap(self, material: bytes, context: str) -> bytes: ...

    def unwrap(self, wrapped: bytes, context: str) -> bytes:
        """Raises `Misconfigured` if this is not the key that wrapped it, `Unavailable` if it cannot tell."""


def generate_root_key() -> str:
    return _PREFIX + base64.urlsafe_b64encode(new_material()).decode().rstrip("=")


class LocalRootKey:
    """One or more keys from `turnkeep keys generate`. The first wraps, and all unwrap."""

    def __init__(self, keys: str) -> None:
        parsed = [_parse(text) for text in _ENTRY.findall(keys) or [""]]
        self._first, self._all = parsed[0], {key.id: key for key in parsed}

    def wrap(self, material: bytes, context: str) -> bytes:
        return self._first.seal(material, context)

    def unwrap(self, wrapped: bytes, context: str) -> bytes:
        if wrapped[:1] != b"\x01" or not (key := self._all.get(key_id_of(wrapped))):
            raise Misconfigured(
                "The root key is not the one that this database was sealed with. "
                "Set TURNKEEP_ROOT_KEY to that key; during a rotation, list the new key and the old."
            )
        return key.open(wrapped, context)


class RootKeys:
    """For moving from one home of the root key to another. The first wraps, and all unwrap."""

    def __init__(self, keys: Sequence[RootKey]) -> None:
        self._keys = keys

    def wrap(self, material: bytes, context: str) -> bytes:
        return self._keys[0].wrap(material, context)

    def unwrap(self, wrapped: bytes, context: str) -> bytes:
        objections = []
        for key in self._keys:
            try:
                return key.unwrap(wrapped, context)
            except Misconfigured as objection:
                objections.append(str(objection))
        raise Misconfigured(" ".join(dict.fromkeys(objections)))


def listed_root_keys(text: str, vault_env: Mapping[str, str]) -> RootKey:
    """As in TURNKEEP_ROOT_KEY: generated keys, and keys in Vault as `vault:MOUNT/NAME`."""
    paths = {
        entry: entry[len(_IN_VAULT) :] if entry.lower().startswith(_IN_VAULT) else None
        for entry in _ENTRY.findall(text)
    }
    if all(path is None for path in paths.values()):
        return LocalRootKey(text)
    from turnkeep.codecs.vault import VaultRootKey  # its HTTP library is slow to import

    return RootKeys([LocalRootKey(e) if path is None else VaultRootKey(path, vault_env) for e, path in paths.items()])


def _parse(text: str) -> Key:
    if not _SHAPE.fullmatch(text):
        raise Misconfigured("The root key is malformed. Use one that `turnkeep keys generate` printed.")
    material = base64.urlsafe_b64decode(text.removeprefix(_PREFIX) + "=")
    return Key(str(uuid.UUID(bytes=hashlib.sha256(b"turnkeep root key" + material).digest()[:16])), material)
