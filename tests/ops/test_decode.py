from datetime import timedelta

import pytest
from temporalio.api.common.v1 import Payload

from tests.ops.codec_client import UI_ORIGIN, codec_server, sealed_in, token_of
from tests.system import Clock, answer, running, said
from turnkeep import Refused
from turnkeep.core import wire
from turnkeep.core.redaction import REDACTED, facts_of
from turnkeep.http.codec import SEALED_NOTICE
from turnkeep.services.access import tokens


async def texts(codec, tenant, person, chat):
    return [turn["text"] for turn in await codec.commands(tenant, person, chat, "turn")]


async def views(tenant, chat):
    records = (await tenant.audit(chat=chat.id)).rows
    return [(each.event, each.actor, each.reason) for each in records if each.details.get("what") == "history"]


async def test_content_opens_only_to_those_who_may_read_the_chat_now(codec, acme, kim):
    long = "say " + "x" * 70_000  # too large for the history, which holds a reference
    chat = await said(kim, "my secret", data_subject="customer-7")
    await answer(chat.send(long))

    first, _ = await codec.commands(acme, "ada", chat, "turn")
    assert (first["agent"], first["actor"]["name"]) == ("support", "kim")
    assert (first["text"], first["data_subject"]) == (REDACTED, REDACTED)
    rest = [value for value in await codec.history(acme, "ada", chat) if "kind" not in value]
    assert "'state': 'done'" in str(rest)
    assert REDACTED not in str(rest)
    assert await views(acme, chat) == []

    assert await texts(codec, acme, "kim", chat) == ["my secret", long]
    await chat.share(person="lee")
    for _ in range(2):
        assert await texts(codec, acme, "lee", chat) == ["my secret", long]
    assert await views(acme, chat) == [("conversation.view", "lee", None), ("conversation.view", "kim", None)]

    await chat.unshare(person="lee")
    await acme.put_person("kim", content=False)
    for person in ("lee", "kim"):
        assert await texts(codec, acme, person, chat) == [REDACTED, REDACTED]


async def test_an_edit_opens_as_a_message_does(sqlite_codec, sqlite_system):
    acme = await sqlite_system.tenant()
    chat = await said(acme.as_person("kim"), turn_id="first")
    await answer(chat.edit("first", "my secret"))
    for person, text in (("kim", "my secret"), ("ada", REDACTED)):
        assert [edit["text"] for edit in await sqlite_codec.commands(acme, person, chat, "edit")] == [text]


async def test_a_reason_opens_one_chat_to_one_reader_for_a_quarter_of_an_hour(new_settings):
    clock = Clock()
    async with running(new_settings(clock=clock)) as system, codec_server(system) as codec:
        acme = await system.tenant()
        chat, another = [await said(acme.as_person("kim"), "my secret") for _ in range(2)]
        assert await texts(codec, acme, "olga", chat) == [REDACTED]
        await acme.as_person("olga").chat(chat.id).read(reason="Ticket 7")
        clock.advance(timedelta(minutes=14))
        assert await texts(codec, acme, "olga", chat) == ["my secret"]
        assert await texts(codec, acme, "olga", another) == await texts(codec, acme, "ada", chat) == [REDACTED]
        assert await views(acme, chat) == [("conversation.view.private", "olga", "Ticket 7")]
        clock.advance(timedelta(minutes=2))  # that look did not renew the reason
        assert await texts(codec, acme, "olga", chat) == [REDACTED]

        await acme.as_person("olga").chat(chat.id).read(reason="Ticket 8")
        await acme.put_person("olga", role="member", content=True)
        assert await texts(codec, acme, "olga", chat) == [REDACTED]


async def test_what_has_expired_or_been_erased_does_not_open(settings_on):
    clock = Clock()
    async with running(settings_on("sqlite", clock=clock)) as system, codec_server(system) as codec:
        acme = await system.tenant(retention=timedelta(days=30))
        kim = acme.as_person("kim")
        chat, expired = await said(kim, "old"), await said(kim, "old")
        await chat.rename("An old title")
        clock.advance(timedelta(days=20))
        await answer(chat.send("new"))
        clock.advance(timedelta(days=11))
        assert await texts(codec, acme, "kim", chat) == [REDACTED, "new"]
        assert "An old title" not in str(await codec.history(acme, "kim", chat))
        assert set(await codec.history(acme, "kim", expired)) == {SEALED_NOTICE}

        copy = await codec.sealed(chat)
        await acme.erase(chat=chat.id)
        assert set(await codec.decode(await token_of(acme, "kim"), copy)) == {SEALED_NOTICE}


async def test_a_reader_of_the_chat_sees_no_more_than_the_chat_shows_them(sqlite_codec, sqlite_system):
    codec, acme = sqlite_codec, await sqlite_system.tenant()
    await acme.put_person("temp", content=False)
    kim, olga = acme.as_person("kim"), acme.as_person("olga")
    chat = await said(kim, "ask")
    for refused in (olga.chat(chat.id).send("refused words"), chat.share(person="temp")):
        with pytest.raises(Refused):
            await refused
    await olga.answer((await olga.requests()).rows[0].id, "Blue")
    for person in ("lee", "olga"):
        await chat.share(person=person)
    await olga.chat(chat.id).archive()
    for title in ("First title", "Second title"):
        await chat.rename(title)

    seen = {person: str(await codec.history(acme, person, chat)) for person in ("kim", "lee", "olga", "ada")}

    def who_sees(text):
        return [person for person, history in seen.items() if text in history]

    assert who_sees("refused words") == who_sees("First title") == who_sees("archive") == []
    assert who_sees("Second title") == ["kim", "lee", "olga"]
    assert who_sees("'lee'") == who_sees("temp lacks") == ["kim"]
    assert who_sees("Blue") == who_sees("not shared with you") == ["olga"]
    assert who_sees("no_content_permission") == list(seen)


async def test_nothing_opens_of_a_list_another_tenant_or_a_forgery(sqlite_codec, sqlite_system):
    codec, acme, other = sqlite_codec, await sqlite_system.tenant(), await sqlite_system.tenant()
    chat = await said(acme.as_person("kim"), "my secret")
    assert set(await codec.history(other, "kim", chat)) == {SEALED_NOTICE}

    await acme.as_person("kim").list()
    token, payloads = await token_of(acme, "kim"), await codec.sealed(chat)
    member = await sqlite_system.chats.backend.store.read(tokens.holder, token, "")
    [run] = await sqlite_system.runs(wire.list_workflow(member.member_id))
    of_list = [payload for event in run.events for payload in sealed_in(event)]
    forged = [Payload(metadata=payloads[0].metadata, data=data) for data in (payloads[0].data[:-1], b"", b"\x02" * 99)]
    plain = Payload(metadata={"encoding": b"json/plain"}, data=b'"of another application"')
    assert of_list
    notices = [SEALED_NOTICE] * (len(of_list) + len(forged))
    assert await codec.decode(token, [*of_list, *forged, plain]) == [*notices, "of another application"]

    assert (await codec.post("/decode", "tkt_wrong", payloads)).status_code == 401
    assert (await codec.post(f"/codec/{token}/decode", "", payloads)).status_code == 404
    assert (await codec.post("/decode", token, [plain] * 101)).json()["code"] == "too_large"
    for body in (b"", b"[]", b"null", b"\xff", b'{"payloads": [{"data": 1}]}', b"[" * 100_000):
        garbled = await codec.http.post("/decode", content=body, headers={"Authorization": f"Bearer {token}"})
        assert garbled.status_code == 400 or garbled.json() == {"payloads": []}


def test_a_field_that_is_not_known_as_a_fact_is_redacted():
    command = {"kind": "turn", "id": "1", "actor": {"name": "kim", "note": "words"}, "attachment": {"id": "words"}}
    assert facts_of(command) == command | {"actor": {"name": "kim", "note": REDACTED}, "attachment": REDACTED}
    assert facts_of({"message": "words", "stack_trace": "words"}) == {"message": REDACTED, "stack_trace": REDACTED}
    assert facts_of(["words", {"turn": 3}]) == [REDACTED, {"turn": 3}]


async def test_browsers_reach_the_codec_from_temporal_ui_alone(sqlite_codec):
    async def allowed(origin, path):
        asking = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization,x-namespace",
        }
        preflight = await sqlite_codec.http.options(path, headers={"Origin": origin, **asking})
        return preflight.is_success and preflight.headers.get("Access-Control-Allow-Origin") == origin

    assert await allowed(UI_ORIGIN, "/decode")
    assert not await allowed("https://elsewhere.example.com", "/decode")
    assert not await allowed(UI_ORIGIN, "/session")
