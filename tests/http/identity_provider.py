"""An identity provider on loopback: it publishes one key, and signs with it."""

import time
from contextlib import asynccontextmanager

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from turnkeep.http.server import serving

ISSUER, AUDIENCE = "https://id.example.test", "turnkeep"


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


class Provider:
    def __init__(self):
        self.key, self.settings = new_key(), {}

    async def keys(self, request):
        if "urllib" in request.headers["user-agent"]:  # as the firewalls of hosted providers do
            return JSONResponse({}, 403)
        public = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        return JSONResponse({"keys": [public | {"kid": "one", "use": "sig"}]})

    def token(self, tenant, name, *, key=None, algorithm="ES256", kid="one", **changes):
        """A claim that is changed to None is left out."""
        claims = {"iss": ISSUER, "aud": AUDIENCE, "exp": time.time() + 600, "org": tenant, "sub": name} | changes
        claims = {claim: value for claim, value in claims.items() if value is not None}
        return jwt.encode(claims, self.key if key is None else key, algorithm, {"kid": kid})


@asynccontextmanager
async def identity_provider():
    provider = Provider()
    async with serving(Starlette(routes=[Route("/keys", provider.keys)])) as url:
        provider.settings = {
            "TURNKEEP_JWT_ISSUER": ISSUER,
            "TURNKEEP_JWT_AUDIENCE": AUDIENCE,
            "TURNKEEP_JWT_JWKS_URL": f"{url}/keys",
            "TURNKEEP_JWT_TENANT_CLAIM": "org",
        }
        yield provider
