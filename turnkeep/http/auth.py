"""Who is calling. A token is looked up at each request, so revoking it takes effect at once."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from turnkeep.core.commands import Actor
from turnkeep.store import tokens
from turnkeep.transport.backend import Backend

_BEARER = HTTPBearer(auto_error=False, description="A token from `turnkeep token create`.")


def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.chats.backend
    return backend


def unauthenticated(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


async def authenticate(request: Request, secret: str | None) -> Actor:
    """The member whose secret this is, tied to their ID rather than their name."""
    if not secret:
        raise unauthenticated("This needs a token. Send it as `Authorization: Bearer TOKEN`.")
    if actor := await backend_of(request).store.read(tokens.holder, secret, "http"):
        return actor
    raise unauthenticated("That token is unknown, revoked or expired. Ask an admin for a new one.")


async def bearer(request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]) -> Actor:
    return await authenticate(request, given.credentials if given else None)


Bearer = Annotated[Actor, Depends(bearer)]
