from tests.http.calls import Api
from tests.system import said, unique
from tests.troubles import HALF, SECRET


async def test_a_cut_answer_is_marked_in_its_stream_result_facts_and_chat(http, acme):
    api = await Api.of(http, acme, "kim")
    turn = await api("POST", "/chats", {"agent": "troubled", "message": "cut length"})
    chat = f"/chats/{turn['chat_id']}"
    end = (await api.streamed(turn["chat_id"], turn["id"]))[-1]
    result, facts = await api("GET", f"{chat}/turns/{turn['id']}/result"), await api("GET", f"/turns/{turn['id']}")
    [read] = (await api("GET", chat))["turns"]
    assert [each["finish"] for each in (end, result, facts, read)] == ["length"] * 4
    assert result["answer"] == HALF
    assert "Cut short" in await api("GET", f"{chat}/export")


async def test_a_failures_text_is_for_operators_and_an_earlier_failure_is_retried(http, acme, kim, troubles):
    name, api, olga = unique("database"), await Api.of(http, acme, "kim"), await Api.of(http, acme, "olga")
    chat = await said(kim, f"fail {name}", "troubled", turn_id="first")
    await (await chat.send("Anyone?")).settled()
    path = f"/chats/{chat.id}"
    result = await api("GET", f"{path}/turns/first/result")
    assert (result["error_code"], result["error_detail"], result["finish"]) == ("agent_error", None, None)
    events = await api.streamed(chat.id, "first")
    assert events[-1]["error_code"] == "agent_error"
    assert SECRET not in str([result, events, *[await api("GET", path + part) for part in ("", "/log", "/export")]])
    seen = await olga("GET", f"{path}/turns/first/result", headers={"Turnkeep-Reason": "Ticket"})
    assert SECRET in seen["error_detail"] and seen["error"] == result["error"]

    troubles.mend(name)
    again = await api("POST", f"{path}/retry", {"turn": "first"})
    result = await api("GET", f"{path}/turns/{again['id']}/result")
    assert (result["answer"], result["retry_of"]) == ("All is well.", "first")


async def test_a_stream_tells_of_a_pause_for_the_provider(http, acme, kim, troubles):
    name, api = unique("provider"), await Api.of(http, acme, "kim")
    turn = await kim.start("troubled", f"outage {name}")
    async with api.stream(turn.chat_id, turn.id) as events:
        first = await anext(events)
        troubles.mend(name)
        assert first["type"] == "retrying" and first["seconds"] >= 2
        assert [event async for event in events][-1]["finish"] == "complete"


async def test_the_openapi_document_names_every_way_to_end(http, url):
    schemas = (await http.get(f"{url}/openapi.json")).json()["components"]["schemas"]
    result, event = schemas["TurnResult"]["properties"], schemas["Event"]["properties"]
    assert {"error", "error_detail", "retry_of"} <= result.keys()
    for fields in (result, schemas["TurnFacts"]["properties"], event):
        assert "content_filter" in str(fields["finish"]) and "provider_unavailable" in str(fields["error_code"])
    assert "retrying" in event["type"]["enum"] and "seconds" in event
    assert "asked_again_because" in schemas["Request"]["properties"]
