"""The console's sign-in, kept in two halves: an HttpOnly cookie with the encrypted token, and its key in the page.

Browsers send a cookie to every port of its host, and count those ports as one site. The key is in storage that
belongs to one origin, and travels in a header. So a request from another page has no key, a server on another port
gets a cookie that it cannot open, and no script can read the token. The server keeps nothing.
"""

import hashlib
import re

from cryptography.fernet import Fernet, InvalidToken
from fastapi import Request, Response

from turnkeep.core.refusals import TooLarge

KEY_HEADER = "Turnkeep-Console-Key"

_PREFIX = "turnkeep_"
_COOKIE_BYTES = 4000
_HEADER_BYTES = 6000  # proxies commonly refuse a header over 8 KB


def _name(key: str) -> str:
    """A cookie for each sign-in, so that two tabs can be two people."""
    return _PREFIX + hashlib.sha256(key.encode()).hexdigest()[:12]


def _ours(request: Request) -> dict[str, str]:
    return {name: value for name, value in request.cookies.items() if re.fullmatch(_PREFIX + "[0-9a-f]+", name)}


def remember(request: Request, response: Response, token: str) -> str:
    """Set the cookie, and return its key."""
    key = Fernet.generate_key().decode()
    sealed = Fernet(key).encrypt(token.encode()).decode()
    if len(sealed) > _COOKIE_BYTES:
        raise TooLarge("This token is too long for a browser's cookie. Use one with fewer claims.")
    # Behind a proxy that ends TLS, only the Origin tells.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(_name(key), sealed, httponly=True, samesite="strict", secure=secure)
    room = _HEADER_BYTES - len(sealed)
    for name, value in reversed(_ours(request).items()):  # browsers list the oldest first
        if (room := room - len(name + value)) < 0:
            response.delete_cookie(name)
    return key


def forget(request: Request, response: Response) -> None:
    for name in _ours(request):
        response.delete_cookie(name)


def token_in(request: Request) -> str | None:
    key = request.headers.get(KEY_HEADER, "")
    try:
        return Fernet(key).decrypt(request.cookies[_name(key)]).decode()
    except (KeyError, ValueError, InvalidToken):
        return None
