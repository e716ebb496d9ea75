"""Who is calling. A token is looked up at each request, so revoking it takes effect at once."""

import math
import time
from typing import Annotated, NamedTuple, cast

import jwt
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from msgspec.structs import replace

from turnkeep.client.chats import add_if_new
from turnkeep.client.session import Session
from turnkeep.core.commands import Actor
from turnkeep.http import cookies
from turnkeep.http.identity import IdentityProvider, seconds_left
from turnkeep.http.origins import refuse_other_sites
from turnkeep.services.access import tokens
from turnkeep.store.topics import token_topic
from turnkeep.transport.backend import Backend

_BEARER = HTTPBearer(auto_error=False, description="A token from `turnkeep token create`.")

ASK_AGAIN_SECONDS = 60.0
"""Nothing announces that a provider has withdrawn a key, or that someone has signed out of the application."""


class SignIn(NamedTuple):
    """Who is calling, and when a response that stays open and quiet must ask again."""

    actor: Actor
    topics: tuple[str, ...] = ()
    """When one of these is woken,"""
    until: float = math.inf
    """and at this monotonic time."""


def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.chats.backend
    return backend


def unauthenticated(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


async def authenticate(request: Request, secret: str | None) -> Actor:
    return (await _by_secret(request, secret, "http")).actor


async def _by_secret(request: Request, secret: str | None, via: str) -> SignIn:
    """Whose secret this is. A token is tied to a member's ID, and a JWT gives a person's name."""
    if not secret:
        raise unauthenticated("This needs a token. Send it as `Authorization: Bearer TOKEN`.")
    provider: IdentityProvider | None = request.app.state.identity_provider
    if provider and "." in secret:
        try:
            person = await provider.holder(secret, via)
        except jwt.PyJWTError as error:
            raise unauthenticated(f"That JWT is not accepted: {str(error)[:200]}. Sign in again.") from None
        if provider.new_people and not hasattr(request.state, "sign_in"):  # once is enough for a request
            await add_if_new(backend_of(request), person, provider.new_people)
        return SignIn(person, until=time.monotonic() + min(seconds_left(secret), ASK_AGAIN_SECONDS))
    if found := await backend_of(request).store.read(tokens.find, secret, via):
        actor, token_id = found
        return SignIn(actor, (token_topic(token_id),))
    raise unauthenticated("That token is unknown, revoked or expired. Ask an admin for a new one.")


async def bearer(request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]) -> Actor:
    return await authenticate(request, given.credentials if given else None)


Bearer = Annotated[Actor, Depends(bearer)]


def bearer_token(request: Request) -> str | None:
    scheme, secret = get_authorization_scheme_param(request.headers.get("authorization"))
    return secret.strip() if scheme.lower() == "bearer" else None


async def caller(request: Request) -> Actor:
    """For the API, which also takes the console's cookie. It leaves its finding in `request.state.sign_in`."""
    request.state.sign_in = sign_in = await _sign_in(request)
    return sign_in.actor


async def _sign_in(request: Request) -> SignIn:
    if own := request.app.state.authenticate:
        refuse_other_sites(request)
        if session := await own(request):
            return SignIn(replace(cast(Session, session).actor, via="http"), until=time.monotonic() + ASK_AGAIN_SECONDS)
        raise HTTPException(401, "Nobody is signed in.")
    if secret := bearer_token(request):
        return await _by_secret(request, secret, "http")
    return await _by_secret(request, cookies.token_in(request), "console")
