"""The root key, which wraps every other key."""

import base64
import hashlib
import re
import uuid
from typing import Protocol

from turnkeep.codecs.envelope import Key, key_id_of, new_material
from turnkeep.core.refusals import Misconfigured

_PREFIX = "tk1_"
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
        parsed = [_parse(text) for text in re.findall(r"""[^\s,"'\ufeff]+""", keys) or [""]]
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


def _parse(text: str) -> Key:
    if not _SHAPE.fullmatch(text):
        raise Misconfigured("The root key is malformed. Use one that `turnkeep keys generate` printed.")
    material = base64.urlsafe_b64decode(text.removeprefix(_PREFIX) + "=")
    return Key(str(uuid.UUID(bytes=hashlib.sha256(b"turnkeep root key" + material).digest()[:16])), material)
