"""A chat binding that holds only a token, and bodies that are large in their number of parts."""

import base64
import json

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue

from tests.http.calls import Api, refusal
from tests.system import eventually, unique


async def test_a_binding_that_signals_for_a_mapped_user_reads_the_answer(http, url, system, acme):
    await acme.put_service("slack", content=True, provider="slack")
    await acme.put_service("plain", content=True)
    await acme.map_identity("slack", "U1", person="kim")
    await acme.map_identity("slack", "U2", person="lee")
    binding, turn_id = await Api.of(http, acme, "slack", "service"), unique("turn")
    actor = {"outside_user": "U1", "outside_thread": "C1/1.2"}
    command = {"kind": "turn", "id": turn_id, "opens": True, "agent": "support", "text": "say Hello", "actor": actor}
    plain = {"data": base64.b64encode(json.dumps(command).encode()).decode()}
    [sealed] = (await binding("POST", f"{url}/encode", {"payloads": [plain]}))["payloads"]
    metadata = {name: base64.b64decode(value) for name, value in sealed["metadata"].items()}
    workflow_id = metadata["workflowId"].decode()
    await Client(system.temporal.service_client).start_workflow(
        "Conversation",
        id=workflow_id,
        task_queue=system.settings.task_queue,
        start_signal="turn",
        start_signal_args=[RawValue(Payload(metadata=metadata, data=base64.b64decode(sealed["data"])))],
    )

    async def is_admitted():
        return not await refusal(binding("GET", f"/turns/{turn_id}"))

    await eventually(is_admitted)
    result = f"/chats/{workflow_id.removeprefix('turnkeep-chat-')}/turns/{turn_id}/result"
    as_kim = {"Turnkeep-Outside-User": "U1", "Turnkeep-Outside-Thread": "C1%2F1.2"}
    assert (await binding("GET", result, headers=as_kim))["answer"] == "Hello"
    assert [record.actor for record in (await acme.audit(event="conversation.view")).rows] == ["kim"]

    for headers in ({}, {"Turnkeep-Outside-User": "U2"}, as_kim | {"Turnkeep-Outside-User": "U3"}):
        assert await refusal(binding("GET", result, headers=headers)) == (403, "forbidden")
    for other in (await Api.of(http, acme, "plain", "service"), await Api.of(http, acme, "lee")):
        assert await refusal(other("GET", result, headers=as_kim)) == (403, "forbidden")


@pytest.mark.parametrize("path", ["/v1/chats", "/encode"])
@pytest.mark.parametrize("shape", ["keys", "items"])
async def test_a_body_of_very_many_parts_is_refused_before_each_is_looked_at(http, url, acme, path, shape):
    body = {f"k{n}": 1 for n in range(600_000)} if shape == "keys" else {"files": [1] * 600_000}
    kim = await Api.of(http, acme, "kim")
    assert await refusal(kim("POST", url + path, body)) == (413, "too_large")


async def test_an_import_may_have_more_messages_than_any_other_list_has_items(http, acme):
    messages = [{"role": "user", "content": "Hi"}] + [{"role": "system", "content": "Be brief."}] * 1000
    kim = await Api.of(http, acme, "kim")
    assert (await kim("POST", "/imports", {"agent": "support", "messages": messages}))["turn_count"] == 1
