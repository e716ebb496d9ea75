"""Customers who come with a JWT and were never added."""

import asyncio
import os
from unittest.mock import patch

import httpx2
import pytest

from turnkeep.core.refusals import Misconfigured
from turnkeep.http.app import create_app


@pytest.fixture
def database():
    return "sqlite"


def app_with(system, provider, role):
    with patch.dict(os.environ, provider.settings | {"TURNKEEP_JWT_NEW_PEOPLE": role}):
        return create_app(system.chats)


@pytest.fixture
async def call(system, provider, acme):
    transport = httpx2.ASGITransport(app_with(system, provider, "guest"))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:

        async def call(name, path="/v1/me", body=None, **claims):
            headers = {"Authorization": f"Bearer {provider.token(acme.name, name, **claims)}"}
            return await client.request("POST" if body else "GET", path, json=body, headers=headers)

        yield call


async def test_a_valid_jwt_makes_its_guest_once(call, acme):
    answers = await asyncio.gather(*(call("ann", role="admin") for _ in range(5)))
    assert {(answer.json()["role"], answer.json()["content"]) for answer in answers} == {("guest", True)}
    records = (await acme.audit(event="member.changed")).rows
    assert [record.details["role"] for record in records if record.details["name"] == "ann"] == ["guest"]
    assert (await call("olga")).json()["role"] == "operator"


async def test_nobody_is_made_by_a_bad_jwt_or_after_their_removal(call, acme):
    await acme.remove_person("kim")
    assert (await call("kim")).status_code == 404
    assert (await call("eve", exp=1)).status_code == 401
    assert (await call("eve", org="no such tenant")).status_code == 404
    assert {person.name for person in (await acme.people()).rows} == {"lee", "olga", "ada"}


@pytest.mark.parametrize("path", ["/encode", "/decode"])
async def test_a_guest_has_no_codec_server(call, path):
    assert (await call("ann", path, {"payloads": []})).status_code == 404
    assert (await call("kim", path, {"payloads": []})).status_code == 200


async def test_a_jwt_cannot_be_set_to_make_operators(system, provider):
    with pytest.raises(Misconfigured, match="NEW_PEOPLE must be guest or member"):
        app_with(system, provider, "operator")
