from contextlib import asynccontextmanager
from datetime import timedelta

import httpx2
import pytest

from tests.system import Clock
from turnkeep import Chats, Forbidden, Invalid, NotFound, Unavailable
from turnkeep.http.app import create_app
from turnkeep.http.auth import Bearer
from turnkeep.http.body_limit import BODY_BYTES


@asynccontextmanager
async def probe(chats):
    """The application, with routes that show what its dependencies and handlers do."""
    app = create_app(chats)

    @app.post("/who")
    async def who(actor: Bearer, body: dict[str, int] | None = None):
        return [actor.tenant, actor.kind, actor.name]

    @app.get("/down")
    async def down():
        raise Unavailable("The database is out of reach.")

    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as http:
        yield http


async def who(http, token, **request):
    return await http.post("/who", headers={"Authorization": f"bearer {token.secret}"}, **request)


async def test_a_token_works_until_it_is_revoked_and_only_its_hash_is_kept(system, acme):
    token = await acme.create_token(person=" kim ", label="laptop")
    assert [(row.id, row.name, row.label) for row in (await acme.tokens()).rows] == [(token.id, "kim", "laptop")]
    assert token.secret not in repr(token)
    assert token.secret.encode() not in await system.raw_database()
    async with probe(system.chats) as http:
        assert (await who(http, token)).json() == [acme.name, "person", "kim"]
        await acme.revoke_token(token.id.upper())
        refused = await who(http, token)
        assert (refused.status_code, refused.json()["code"]) == (401, "unauthenticated")
        assert (await http.post("/who")).headers["WWW-Authenticate"] == "Bearer"
    assert [record.event for record in (await acme.audit(limit=2)).rows] == ["token.revoked", "token.created"]


async def test_a_token_ends_with_its_period_or_its_member(new_settings):
    clock = Clock()
    async with Chats.connect(new_settings(clock=clock)) as chats, probe(chats) as http:
        acme = chats.tenant("acme")
        await acme.configure()
        await acme.put_service("billing")
        brief = await acme.create_token(service="billing", expires=timedelta(hours=1))
        lasting = await acme.create_token(service="billing")
        first = await acme.tokens(limit=1)
        assert [row.id for row in first.rows + (await acme.tokens(cursor=first.cursor)).rows] == [brief.id, lasting.id]
        assert (await who(http, brief)).status_code == 200
        clock.advance(timedelta(hours=1))
        assert [(await who(http, token)).status_code for token in (brief, lasting)] == [401, 200]
        await acme.remove_service("billing")
        await acme.put_service("billing")
        assert (await who(http, lasting)).status_code == 401


async def test_only_an_admin_of_the_tenant_manages_its_tokens(sqlite_system):
    acme, other = await sqlite_system.tenant(), await sqlite_system.tenant()
    token = await acme.as_person("ada").admin.create_token(person="kim")
    olga = acme.as_person("olga").admin
    for call in (olga.create_token(person="olga"), olga.tokens(), olga.revoke_token(token.id)):
        with pytest.raises(Forbidden):
            await call
    with pytest.raises(NotFound):
        await other.revoke_token(token.id)
    assert (await other.tokens()).rows == []
    for wrong in ({}, {"person": "kim", "service": "kim"}, {"person": "kim", "expires": timedelta(0)}):
        with pytest.raises(Invalid):
            await acme.create_token(**wrong)


async def test_errors_are_problem_details(sqlite_system):
    token = await (await sqlite_system.tenant()).create_token(person="kim")

    async def undeclared():
        yield b" " * (BODY_BYTES + 1)

    async with probe(sqlite_system.chats) as http:
        answers = [
            await http.get("/down"),
            await http.get("/docs"),
            await who(http, token, json={"n": "my secret"}),
            await who(http, token, content=b" " * (BODY_BYTES + 1)),
            await who(http, token, content=undeclared()),
        ]
    assert [(answer.status_code, answer.json()["code"]) for answer in answers] == [
        (503, "unavailable"),
        (404, "not_found"),
        (400, "invalid"),
        (413, "too_large"),
        (413, "too_large"),
    ]
    assert {answer.headers["Content-Type"] for answer in answers} == {"application/problem+json"}
    assert "my secret" not in answers[2].text
