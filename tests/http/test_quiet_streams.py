"""A stream on which nothing happens still ends with its reader's sign-in."""

import time
from datetime import timedelta

import httpx2

from tests.http.calls import Api, refusal
from tests.system import unique
from turnkeep.http import identity
from turnkeep.http.api import events
from turnkeep.http.app import create_app
from turnkeep.http.server import serving


async def test_a_token_or_a_jwt_that_expires_ends_it(system, http, provider, acme, kim, monkeypatch):
    turn = await kim.start("support", "hold forever")
    token = await acme.create_token(person="kim", expires=timedelta(hours=1))
    async with Api(http, token.secret).stream(turn.chat_id, turn.id) as stream:
        assert (await anext(stream))["text"] == "Thinking"
        monkeypatch.setattr(system.settings.clock, "ahead", system.settings.clock.ahead + 3600)
        assert await refusal(anext(stream)) == (401, "unauthenticated")
    monkeypatch.undo()

    jwt = provider.token(acme.name, "kim", exp=time.time() - identity.CLOCK_SKEW_SECONDS + 3)
    async with Api(http, jwt).stream(turn.chat_id, turn.id) as stream:
        assert (await anext(stream))["text"] == "Thinking"
        assert await refusal(anext(stream)) == (401, "unauthenticated")
    await turn.stop()


async def test_whoever_has_signed_out_of_the_application_gets_no_further_text(system, kim, monkeypatch):
    monkeypatch.setattr(events, "RECHECK_SECONDS", 0)
    turn, sessions = await kim.start("support", f"hold {(gate := unique('gate'))}"), [kim]

    async def authenticate(request):
        return sessions[-1]

    async with (
        serving(create_app(system.chats, authenticate=authenticate)) as url,
        httpx2.AsyncClient(base_url=f"{url}/v1", timeout=60, trust_env=False) as http,
        Api(http, "none").stream(turn.chat_id, turn.id) as stream,
    ):
        assert (await anext(stream))["text"] == "Thinking"
        sessions.append(None)
        system.script.open(gate)
        assert await refusal(anext(stream)) == (401, "unauthenticated")
