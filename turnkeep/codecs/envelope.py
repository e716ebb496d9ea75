"""The one sealed format: a format byte, a key ID, a nonce, then AES-256-GCM ciphertext and its tag."""

import hashlib
import hmac
import os
import uuid

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from turnkeep.core.refusals import Corrupt

FORMAT = b"\x01"
_HEADER, _NONCE, _TAG = 17, 12, 16


def new_material() -> bytes:
    return AESGCM.generate_key(256)


def wrapping_context(key_id: str) -> str:
    return f"key/{key_id}"


def key_id_of(sealed: bytes) -> str:
    if len(sealed) < _HEADER + _NONCE + _TAG or sealed[:1] != FORMAT:
        raise Corrupt("These bytes are not a sealed value of a known format.")
    return str(uuid.UUID(bytes=sealed[1:_HEADER]))


class Key:
    """Seals and opens values. A value opens only under the context that it was sealed with."""

    __slots__ = ("_cipher", "_header", "_material", "id")

    def __init__(self, key_id: str, material: bytes) -> None:
        self.id = key_id
        self._header = FORMAT + bytes.fromhex(key_id.replace("-", ""))
        self._cipher = AESGCM(material)
        self._material = material

    def seal(self, plain: bytes, context: str) -> bytes:
        nonce = os.urandom(_NONCE)
        return self._header + nonce + self._cipher.encrypt(nonce, plain, self._header + context.encode())

    def open(self, sealed: bytes, context: str) -> bytes:
        body = _HEADER + _NONCE
        try:
            if len(sealed) >= body + _TAG and sealed[:_HEADER] == self._header:
                return self._cipher.decrypt(sealed[_HEADER:body], sealed[body:], self._header + context.encode())
        except InvalidTag:
            pass
        raise Corrupt(f"The stored {context} failed its integrity check. Restore it from a backup.")

    def seal_text(self, text: str, context: str) -> bytes:
        return self.seal(text.encode(), context)

    def open_text(self, sealed: bytes, context: str) -> str:
        return self.open(sealed, context).decode()

    def child(self, key_id: str, wrapped: bytes) -> "Key":
        """A key that this one wraps."""
        return Key(key_id, self.open(wrapped, wrapping_context(key_id)))

    def digest(self, value: bytes) -> bytes:
        """A keyed hash, for comparing content without storing it."""
        return hmac.digest(hmac.digest(self._material, b"turnkeep digest", hashlib.sha256), value, hashlib.sha256)
