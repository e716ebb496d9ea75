"""Tokens, JWTs and the console's cookie."""

import re
import time

import httpx2
import jwt
import pytest

from tests.http.calls import Api, refusal
from tests.http.identity_provider import new_key
from turnkeep import Misconfigured, Unavailable
from turnkeep.http.identity import IdentityProvider

UNAUTHENTICATED = (401, "unauthenticated")


async def test_every_operation_needs_a_token(http, url):
    paths = (await http.get(f"{url}/openapi.json")).json()["paths"]
    assert len(paths) > 20
    for path, methods in paths.items():
        for method in methods:
            for headers in ({}, {"Authorization": "Bearer tkt_unknown"}):
                response = await http.request(method, url + re.sub("{.*?}", "1", path), content="{", headers=headers)
                assert (response.status_code, response.json()["code"]) == UNAUTHENTICATED, (method, path)


async def test_a_jwt_names_a_person_whose_rights_are_the_tenants_to_say(http, acme, provider):
    me = await Api(http, provider.token(acme.name, "kim", role="admin"))("GET", "/me")
    assert (me["tenant"], me["name"], me["role"]) == (acme.name, "kim", "member")
    assert await refusal(Api(http, provider.token(acme.name, "nobody"))("GET", "/me")) == (404, "not_found")


async def test_a_jwt_that_is_not_exactly_right_is_refused(http, acme, provider):
    faults = [
        {"iss": "https://other.example.test"},
        {"iss": None},
        {"aud": "another-app"},
        {"aud": None},
        {"exp": time.time() - 60},
        {"exp": None},
        {"nbf": time.time() + 600},
        {"sub": None},
        {"sub": "kim "},
        {"org": ["acme"]},
        {"key": new_key()},
        {"kid": "two"},
        {"key": "", "algorithm": "none"},
        {"key": "s" * 32, "algorithm": "HS256"},
    ]
    tokens = [provider.token(acme.name, "kim", **fault) for fault in faults]
    for token in (*tokens, "a.b.c", "."):
        assert await refusal(Api(http, token)("GET", "/me")) == UNAUTHENTICATED, token


async def test_another_claim_can_stand_for_the_audience(provider, monkeypatch):
    for each in (provider.settings | {"TURNKEEP_JWT_AUDIENCE_CLAIM": "client_id"}).items():
        monkeypatch.setenv(*each)
    accepting = IdentityProvider.from_env()
    assert (await accepting.holder(provider.token("t", "kim", aud=None, client_id="turnkeep"), "")).name == "kim"
    for claims in ({"client_id": "another-app"}, {"client_id": "turn"}, {}):
        with pytest.raises(jwt.PyJWTError, match="client_id"):
            await accepting.holder(provider.token("t", "kim", **claims), "")


async def test_a_provider_without_keys_is_an_outage_and_not_a_bad_token(provider):
    nowhere = provider.settings["TURNKEEP_JWT_JWKS_URL"] + "-gone"
    with pytest.raises(Unavailable, match="404"):
        await IdentityProvider(issuer="i", audience="a", jwks_url=nowhere, tenant="t").holder(
            provider.token("t", "k"), ""
        )


@pytest.mark.parametrize(
    ("name", "value"),
    [("AUDIENCE", ""), ("TENANT_CLAIM", ""), ("ALGORITHMS", "RS256, HS256"), ("JWKS_URL", "http://id.example.test")],
)
def test_unsafe_jwt_settings_are_an_error_at_start(provider, monkeypatch, name, value):
    for each in (provider.settings | {f"TURNKEEP_JWT_{name}": value}).items():
        monkeypatch.setenv(*each)
    with pytest.raises(Misconfigured, match=name):
        IdentityProvider.from_env()


async def test_the_cookie_and_its_key_work_only_together(url, acme):
    token = await acme.create_token(person="kim")
    async with httpx2.AsyncClient(base_url=url, trust_env=False) as browser:
        signed_in = await browser.post("/session", headers={"Authorization": f"Bearer {token.secret}"})
        cookie, key = signed_in.headers["set-cookie"], {"Turnkeep-Console-Key": signed_in.json()["key"]}
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie and token.secret not in cookie
        assert (await browser.get("/v1/me", headers=key)).json()["name"] == "kim"
        assert (await browser.get("/v1/me")).status_code == 401
        assert (await browser.get("/v1/me", headers=key | {"Cookie": ""})).status_code == 401
        await acme.revoke_token(token.id)
        assert (await browser.get("/v1/me", headers=key)).status_code == 401
