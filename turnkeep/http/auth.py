"""Who is calling. A token is looked up at each request, so revoking it takes effect at once."""

from typing import Annotated, cast

import jwt
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from msgspec.structs import replace

from turnkeep.client.chats import add_if_new
from turnkeep.client.session import Session
from turnkeep.core.commands import Actor
from turnkeep.http import cookies
from turnkeep.http.identity import IdentityProvider
from turnkeep.http.origins import refuse_other_sites
from turnkeep.services.access import tokens
from turnkeep.transport.backend import Backend

_BEARER = HTTPBearer(auto_error=False, description="A token from `turnkeep token create`.")


def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.chats.backend
    return backend


def unauthenticated(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


async def authenticate(request: Request, secret: str | None, via: str = "http") -> Actor:
    """Whose secret this is. A token is tied to a member's ID, and a JWT gives a person's name."""
    if not secret:
        raise unauthenticated("This needs a token. Send it as `Authorization: Bearer TOKEN`.")
    provider: IdentityProvider | None = request.app.state.identity_provider
    if provider and "." in secret:
        try:
            person = await provider.holder(secret, via)
        except jwt.PyJWTError as error:
            raise unauthenticated(f"That JWT is not accepted: {str(error)[:200]}. Sign in again.") from None
        if provider.new_people:
            await add_if_new(backend_of(request), person, provider.new_people)
        return person
    if actor := await backend_of(request).store.read(tokens.holder, secret, via):
        return actor
    raise unauthenticated("That token is unknown, revoked or expired. Ask an admin for a new one.")


async def bearer(request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]) -> Actor:
    return await authenticate(request, given.credentials if given else None)


Bearer = Annotated[Actor, Depends(bearer)]


def bearer_token(request: Request) -> str | None:
    scheme, secret = get_authorization_scheme_param(request.headers.get("authorization"))
    return secret.strip() if scheme.lower() == "bearer" else None


async def caller(request: Request) -> Actor:
    """For the API, which also takes the console's cookie."""
    if own := request.app.state.authenticate:
        refuse_other_sites(request)
        if session := await own(request):
            return replace(cast(Session, session).actor, via="http")
        raise HTTPException(401, "Nobody is signed in.")
    if secret := bearer_token(request):
        return await authenticate(request, secret)
    return await authenticate(request, cookies.token_in(request), "console")
