"""The shop's own site: it serves the page and signs customers in. It knows nothing of turnkeep but its address.

It stands in for your identity provider. Here each browser is a new customer, and the signing key lasts for one run.
"""

import hashlib
import secrets
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

ISSUER, AUDIENCE = "acme-shop", "turnkeep"


def sign_in_settings(site_url, tenant):
    """What turnkeep needs to accept this site's JWTs, and to make each new customer a guest."""
    return {
        "TURNKEEP_JWT_ISSUER": ISSUER,
        "TURNKEEP_JWT_AUDIENCE": AUDIENCE,
        "TURNKEEP_JWT_JWKS_URL": f"{site_url}/keys",
        "TURNKEEP_JWT_TENANT": tenant,
        "TURNKEEP_JWT_NEW_PEOPLE": "guest",
    }


def website(pages, turnkeep_url):
    key, key_id = ec.generate_private_key(ec.SECP256R1()), secrets.token_hex(8)

    async def keys(request):
        public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
        return JSONResponse({"keys": [public | {"kid": key_id, "use": "sig"}]})

    async def session(request):
        cookie = request.cookies.get("customer") or secrets.token_urlsafe()
        customer = "customer-" + hashlib.sha256(cookie.encode()).hexdigest()[:24]
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": customer, "exp": time.time() + 3600}
        response = JSONResponse({"turnkeep": turnkeep_url, "token": jwt.encode(claims, key, "ES256", {"kid": key_id})})
        response.set_cookie("customer", cookie, max_age=30 * 86400, httponly=True, samesite="strict")
        return response

    routes = [Route("/keys", keys), Route("/session", session, methods=["POST"])]
    return Starlette(routes=[*routes, Mount("/", StaticFiles(directory=pages, html=True))])
