"""The access table, over HTTP."""

import pytest

from tests.http.calls import Api, text_in
from tests.services.access.table import (
    EVENT,
    EXPECTED,
    FIRST_MESSAGE,
    FIRST_TURN,
    SECOND_MESSAGE,
    SECOND_TURN,
    build_worlds,
    observed,
)

ADMINISTRATION = {"audit", "configure", "people", "put_person", "remove_person"}

# The method, the path, and the body for a target.
ROUTES = {
    "facts": ("GET", "/chats/{chat}/facts", None),
    "turn_facts": ("GET", "/turns/{turn}", None),
    "read": ("GET", "/chats/{chat}", None),
    "read_with_reason": ("GET", "/chats/{chat}", None),
    "stream": None,
    "result": ("GET", "/chats/{chat}/turns/{turn}/result", None),
    "log": ("GET", "/chats/{chat}/log", None),
    "state": ("GET", "/chats/{chat}/state", None),
    "export": ("GET", "/chats/{chat}/export", None),
    "file": ("GET", "/chats/{chat}/files/{file}", None),
    "import": ("POST", "/imports", lambda at: {"agent": "support", "messages": [{"role": "user", "content": "Hi"}]}),
    "upload": ("POST", "/files", lambda at: "Hello"),
    "pins": ("GET", "/chats/{chat}/pins", None),
    "notices": ("GET", "/chats/{chat}/reads", None),
    "shares": ("GET", "/chats/{chat}/shares", None),
    "webhooks": ("GET", "/webhooks", None),
    "list": ("GET", "/chats", None),
    "request_details": ("GET", "/requests", None),
    "start": ("POST", "/chats", lambda at: {"agent": "support", "message": "Hello"}),
    "repeat_start": (
        "POST",
        "/chats",
        lambda at: {"agent": "support", "message": FIRST_MESSAGE, "turn_id": FIRST_TURN},
    ),
    "repeat_send": ("POST", "/chats/{chat}/turns", lambda at: {"message": SECOND_MESSAGE, "turn_id": SECOND_TURN}),
    "send": ("POST", "/chats/{chat}/turns", lambda at: {"message": "Hello"}),
    "fork": ("POST", "/chats/{chat}/forks", lambda at: {"message": "Hello", "after": SECOND_TURN}),
    "retry": ("POST", "/chats/{chat}/retry", lambda at: {"turn": at.turn}),
    "regenerate": ("POST", "/chats/{chat}/regenerate", lambda at: {"turn": at.turn}),
    "edit": ("POST", "/chats/{chat}/edit", lambda at: {"turn": at.turn, "message": "Hello again"}),
    "switch": ("POST", "/chats/{chat}/switch", lambda at: {"turn": at.turn}),
    "stop": ("POST", "/chats/{chat}/stop", None),
    "remove_pin": ("DELETE", "/chats/{chat}/pins/{pin}", None),
    "share": ("POST", "/chats/{chat}/shares", lambda at: {"person": at.person}),
    "create_link": ("POST", "/chats/{chat}/links", None),
    "unshare": ("POST", "/chats/{chat}/unshare", lambda at: {"person": at.person}),
    "rename": ("PUT", "/chats/{chat}/title", lambda at: {"title": f"All about {FIRST_MESSAGE}"}),
    "mark": ("POST", "/chats/{chat}/marks", lambda at: {"mark": "pin"}),
    "rate": ("PUT", "/chats/{chat}/turns/{turn}/rating", lambda at: {"rating": "up"}),
    "rating_totals": ("GET", "/ratings", None),
    "commented_turns": ("GET", "/ratings/comments", None),
    "delete_turn": ("POST", "/chats/{chat}/turns/{turn}/delete", None),
    "delete_chat": ("DELETE", "/chats/{chat}", None),
    "search": ("POST", "/search", lambda at: {"query": "marz"}),
    "decide": ("POST", "/requests/{request}/approve", None),
    "grant": ("POST", "/requests/{request}/grant", None),
    "event": ("POST", "/chats/{chat}/events", lambda at: {"name": EVENT}),
}


@pytest.fixture(scope="module")
async def table(system, http):
    worlds = await build_worlds(system)
    apis = {
        caller: await Api.of(http, system.chats.tenant(caller.tenant), caller.name, caller.kind)
        for world in worlds
        for caller in world.callers
    }

    async def drive(operation, caller, target):
        api, headers = apis[caller], {"Turnkeep-Link": target.link} if target.link else {}
        if operation == "stream":
            return text_in(await api.streamed(target.chat, target.turn, headers))
        if operation == "read_with_reason":
            headers["Turnkeep-Reason"] = "A complaint"
        method, path, body = ROUTES[operation]
        answer = await api(method, path.format(**vars(target)), body and body(target), headers=headers)
        if operation == "repeat_send":
            return await api("GET", f"/chats/{answer['chat_id']}/turns/{answer['id']}/result")
        if method == "POST" and "chat_id" in answer:  # the table wants the scene at rest
            await (await system.chats.tenant(caller.tenant).as_operator().turn(answer["id"])).settled()
        return answer

    return worlds, drive


@pytest.mark.slow
@pytest.mark.parametrize("operation", [operation for operation in EXPECTED if operation not in ADMINISTRATION])
async def test_each_caller_gets_over_http_what_the_rules_allow(table, operation):
    worlds, drive = table
    assert await observed(worlds, operation, drive) == EXPECTED[operation]
