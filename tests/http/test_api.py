import json
import logging
from contextlib import AsyncExitStack
from urllib.parse import quote

import httpx2
import pytest

from tests.http.calls import Api, Problem, refusal, text_in
from tests.system import said, unique
from turnkeep.core.limits import MIB
from turnkeep.http.app import create_app
from turnkeep.http.server import serving


@pytest.fixture
async def api(http, acme):
    return await Api.of(http, acme, "kim")


async def start(api, message, **fields):
    return await api("POST", "/chats", {"agent": "support", "message": message, **fields})


async def result(api, turn, **options):
    return await api("GET", f"/chats/{turn['chat_id']}/turns/{quote(turn['id'], safe='')}/result", **options)


async def test_a_chat_is_started_followed_and_listed(api):
    turn = await start(api, "Hello")
    events = await api.streamed(turn["chat_id"], turn["id"])
    assert text_in(events) == "Echo: Hello"
    assert (events[-1]["type"], events[-1]["state"]) == ("end", "done")
    [row] = (await api("GET", "/chats"))["rows"]
    assert (row["id"], row["title"], row["preview"]) == (turn["chat_id"], "Hello", "Echo: Hello")


async def test_a_stream_ends_with_its_server_and_resumes_on_another(system, acme, api):
    gate = unique("gate")
    turn = await start(api, f"hold {gate}")
    async with AsyncExitStack() as reader:
        async with serving(create_app(system.chats)) as url:
            http = await reader.enter_async_context(
                httpx2.AsyncClient(base_url=f"{url}/v1", timeout=60, trust_env=False)
            )
            there = await Api.of(http, acme, "kim")
            events = await reader.enter_async_context(there.stream(turn["chat_id"], turn["id"]))
            first = await anext(events)
        assert [event async for event in events] == []
    system.script.open(gate)
    rest = await api.streamed(turn["chat_id"], turn["id"], {"Last-Event-ID": first["id"]})
    assert (first["text"], text_in(rest)) == ("Thinking", " and done")


async def test_a_quiet_turn_gets_its_status_before_any_event(http, acme, api):
    turn = await start(api, "hush forever")
    lee = await Api.of(http, acme, "lee")
    assert await refusal(lee.streamed(turn["chat_id"], turn["id"])) == (403, "forbidden")
    assert await refusal(api.streamed(turn["chat_id"], "no-such-turn")) == (404, "not_found")
    async with api.stream(turn["chat_id"], turn["id"]) as events:
        assert (await result(api, turn, wait=1))["state"] == "running"
        await api("POST", f"/chats/{turn['chat_id']}/turns/{turn['id']}/stop")
        assert [event["state"] async for event in events] == ["cancelled"]


@pytest.mark.parametrize(("loss", "code"), [("share", "forbidden"), ("token", "unauthenticated")])
async def test_losing_access_ends_an_open_stream(http, acme, kim, loss, code):
    turn = await kim.start("support", "hold forever")
    chat, token = kim.chat(turn.chat_id), await acme.create_token(person="lee")
    await chat.share(person="lee")
    async with Api(http, token.secret).stream(chat.id, turn.id) as events:
        assert (await anext(events))["text"] == "Thinking"
        await (chat.unshare(person="lee") if loss == "share" else acme.revoke_token(token.id))
        with pytest.raises(Problem) as raised:
            await anext(events)
    assert raised.value.code == code
    await turn.stop()


async def test_an_idempotency_key_sends_once(system, api):
    message, key = unique("Hello"), {"Idempotency-Key": '"order/42/stream"'}
    body = {"agent": "support", "message": message}
    turn = await api("POST", "/chats", body, headers=key)
    assert (await result(api, turn))["id"] == "order/42/stream"
    assert await api("POST", "/chats", body, headers=key) == turn
    assert len(system.script.requests_with(message)) == 1
    assert await refusal(api("POST", "/chats", body | {"message": "Other"}, headers=key)) == (409, "already_exists")
    assert await refusal(api("POST", "/chats", body | {"turn_id": "other"}, headers=key)) == (400, "invalid")


async def test_an_idempotency_key_in_any_script_is_the_turns_id(api):
    body = {"agent": "support", "message": "Hello"}
    turn = await api("POST", "/chats", body, headers={"Idempotency-Key": "注文-é".encode()})
    assert turn["id"] == "注文-é"
    assert await api("POST", "/chats", body | {"turn_id": "注文-é"}) == turn


async def test_a_body_that_is_not_json_or_not_sent_as_json_is_told_so(api):
    as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}
    with pytest.raises(Problem, match="Content-Type: application/json"):
        await api("POST", "/chats", {"agent": "support", "message": "Hello"}, headers=as_curl_sends)
    with pytest.raises(Problem, match=r"not JSON: .* at character 19"):
        await api("POST", "/chats", '{"agent": "support"')


async def test_the_largest_message_fits_however_it_is_escaped(http, api):
    message = "say " + "\x01" * (MIB - 4)
    turn = await api("POST", "/chats", json.dumps({"agent": "support", "message": message}))
    assert (await result(api, turn))["message"] == message
    assert await refusal(start(api, message + "!")) == (413, "too_large")

    async def endless():
        for _ in range(10):
            yield b" " * MIB

    for body in (b" " * 10 * MIB, endless()):
        response = await http.post("/chats", content=body, headers=api.headers | {"Content-Type": "application/json"})
        assert (response.status_code, response.json()["code"]) == (413, "too_large")


async def test_nul_is_kept_and_a_lone_surrogate_is_replaced(api):
    turn = await start(api, "a\x00b \ud83d", turn_id="id \ud83d", data_subject="\udc00")
    assert (await result(api, turn))["answer"] == "Echo: a\x00b \ufffd"
    await api("PUT", f"/chats/{turn['chat_id']}/title", {"title": "Half \ud83d"})
    assert (await api("GET", f"/chats/{turn['chat_id']}"))["title"] == "Half \ufffd"


@pytest.mark.parametrize(
    "body",
    [
        '{"agent": "support", "message": "marzipan',
        '{"agent": "support", "message": ["marzipan"]}',
        '{"agent": "support", "message": "Hello", "data_subjet": "marzipan"}',
        '{"agent": "support", "message": "Hello", "\\ud83d": "marzipan"}',
        '{"agent": "support", "message": "marzipan", "trigger": "whim"}',
        '{"agent": "support", "message": " "}',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
async def test_a_malformed_body_is_invalid_and_not_repeated(api, body):
    with pytest.raises(Problem) as raised:
        await api("POST", "/chats", body)
    assert (raised.value.code, "marzipan" in str(raised.value)) == ("invalid", False)


async def test_a_reason_in_any_script_reaches_the_owner_and_no_log(http, acme, kim, caplog):
    caplog.set_level(logging.DEBUG)
    chat, olga = await said(kim), await Api.of(http, acme, "olga")
    assert await refusal(olga("GET", f"/chats/{chat.id}")) == (403, "reason_required")
    for header in (quote("marzipan 苦情\n100%"), "marzipan 苦情 at 100%".encode()):
        await olga("GET", f"/chats/{chat.id}", headers={"Turnkeep-Reason": header})
    assert [read.reason for read in (await chat.reads()).rows] == ["marzipan 苦情 at 100%", "marzipan 苦情\n100%"]
    assert "marzipan" not in caplog.text


async def test_requests_are_polled_without_an_audit_record_then_denied_and_answered(http, acme, kim):
    olga = await Api.of(http, acme, "olga")
    turns = []
    for message in ("refund 42", "ask shirt"):
        turns.append(await kim.start("support", message))
        await turns[-1].settled()
    refund, question = (await olga("GET", "/requests", details=False))["rows"]
    assert (refund["may_decide"], refund["arguments"], question["question"]) == (True, None, None)
    assert (await acme.audit(event="conversation.view")).rows == []
    await olga("POST", f"/requests/{refund['id']}/deny", {"note": "Too late"})
    await olga("POST", f"/requests/{question['id']}/answer", {"text": "blue"})
    assert "Too late" in (await turns[0].result()).answer
    assert (await turns[1].result()).answer == "Result: Blue"
    assert await refusal(olga("POST", f"/requests/{refund['id']}/approve")) == (409, "already_decided")
