"""JWTs from the team's own identity provider. A JWT says who calls; what they may do is the tenant's to say."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import jwt

from turnkeep.core.access import Role
from turnkeep.core.commands import Actor
from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.services.access.members import NEW_PEOPLE
from turnkeep.settings import environment

PUBLIC_KEY_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
CLOCK_SKEW_SECONDS = 10
FETCH_SECONDS = 5

_PREFIX = "TURNKEEP_JWT_"
_REQUIRED = ("issuer", "audience", "jwks_url")
_OPTIONAL = ("tenant", "tenant_claim", "name_claim", "audience_claim", "algorithms", "new_people")


def seconds_left(accepted: str) -> float:
    """Until a JWT that `IdentityProvider.holder` has accepted expires."""
    return int(jwt.decode(accepted, options={"verify_signature": False})["exp"]) + CLOCK_SKEW_SECONDS - time.time()


class IdentityProvider:
    def __init__(
        self,
        *,
        issuer: str,
        audience: str,
        jwks_url: str,
        tenant: str | None = None,
        tenant_claim: str | None = None,
        name_claim: str = "sub",
        audience_claim: str = "aud",
        algorithms: Sequence[str] = PUBLIC_KEY_ALGORITHMS,
        new_people: str | None = None,
    ) -> None:
        self.new_people: Role | None = next((role for role in NEW_PEOPLE if role == str(new_people).lower()), None)
        """The role of a person whom their first JWT makes."""
        if new_people and not self.new_people:
            raise Misconfigured(f"{_PREFIX}NEW_PEOPLE must be {' or '.join(NEW_PEOPLE)}. An admin gives other roles.")
        if bool(tenant) == bool(tenant_claim):
            raise Misconfigured(f"Set either {_PREFIX}TENANT or {_PREFIX}TENANT_CLAIM, to say whose people these are.")
        known = {name.upper(): name for name in PUBLIC_KEY_ALGORITHMS}
        if not algorithms or any(name.upper() not in known for name in algorithms):
            raise Misconfigured(f"{_PREFIX}ALGORITHMS must be among: {', '.join(PUBLIC_KEY_ALGORITHMS)}.")
        url = urlsplit(jwks_url)
        if url.scheme != "https" and not (url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")):
            raise Misconfigured(f"{_PREFIX}JWKS_URL must be an https URL: whoever can change it can be anyone.")
        self._issuer, self._audience, self._algorithms = issuer, audience, [known[a.upper()] for a in algorithms]
        self._tenant, self._tenant_claim, self._name_claim = tenant, tenant_claim, name_claim
        self._audience_claim = audience_claim
        # Firewalls in front of key servers often refuse urllib's own user agent.
        self._keys = jwt.PyJWKClient(jwks_url, headers={"User-Agent": "turnkeep"}, timeout=FETCH_SECONDS)
        # A thread of its own, so that a provider that hangs holds up nothing else.
        self._fetcher = ThreadPoolExecutor(1, "turnkeep-jwks")

    @classmethod
    def from_env(cls) -> "IdentityProvider | None":
        env = environment()
        given = {name: value for name in _REQUIRED + _OPTIONAL if (value := env.get(_PREFIX + name.upper()))}
        if not given:
            return None
        if missing := [_PREFIX + name.upper() for name in _REQUIRED if name not in given]:
            raise Misconfigured(f"To accept JWTs, also set {' and '.join(missing)}.")
        algorithms = given.pop("algorithms", "").replace(",", " ").split()
        return cls(**given, algorithms=algorithms or PUBLIC_KEY_ALGORITHMS)

    async def holder(self, token: str, via: str) -> Actor:
        """Raises `jwt.PyJWTError` unless the provider made this token for this audience, and it is still valid."""
        claims = jwt.decode(
            token,
            await self._key(jwt.get_unverified_header(token).get("kid", "")),
            self._algorithms,
            {"require": ["exp", "iss", self._audience_claim], "verify_aud": self._audience_claim == "aud"},
            issuer=self._issuer,
            audience=self._audience,
            leeway=CLOCK_SKEW_SECONDS,
        )
        if self._audience_claim != "aud" and claims[self._audience_claim] != self._audience:
            raise jwt.InvalidAudienceError(f"Its claim {self._audience_claim} names another application")
        tenant, name = self._tenant or claims.get(self._tenant_claim or ""), claims.get(self._name_claim)
        for claim, value in ((self._tenant_claim, tenant), (self._name_claim, name)):
            # Names are trimmed later on, and "kim " must not become kim.
            if not isinstance(value, str) or not value or value != value.strip():
                raise jwt.InvalidTokenError(f"Its claim {claim} holds no name")
        if self._name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise jwt.InvalidTokenError("Its email address is not verified")
        return Actor(str(tenant), "person", str(name), via)

    async def _key(self, key_id: str) -> jwt.PyJWK:
        try:
            async with asyncio.timeout(2 * FETCH_SECONDS):
                return await asyncio.wrap_future(self._fetcher.submit(self._keys.get_signing_key, key_id))
        except (jwt.PyJWKClientConnectionError, jwt.PyJWKSetError, ValueError, OSError) as error:
            cause = f"{type(error).__name__}: {str(error)[:200]}"
            raise Unavailable(
                f"The identity provider gave no keys ({cause}). Try again, or check {_PREFIX}JWKS_URL."
            ) from None
