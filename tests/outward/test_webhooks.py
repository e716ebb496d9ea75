import asyncio
import json

import httpx2
import pytest
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from temporalio.client import WorkflowFailureError

from tests.cli.conftest import Cli
from tests.http.calls import Api, refusal
from tests.system import environment, eventually, said
from turnkeep import Forbidden, Invalid, NotFound, TooLarge
from turnkeep.core import notices
from turnkeep.http.app import create_app
from turnkeep.http.server import serving


class Receiver:
    def __init__(self):
        self.calls, self.statuses = asyncio.Queue(), []

    async def receive(self, request):
        self.calls.put_nowait((request.url.path, await request.body(), dict(request.headers)))
        return Response(status_code=self.statuses.pop() if self.statuses else 204, headers={"location": "/moved"})


@pytest.fixture
async def receiver():
    receiver = Receiver()
    async with serving(Starlette(routes=[Route("/{path}", receiver.receive, methods=["POST"])])) as receiver.url:
        yield receiver


@pytest.mark.slow
async def test_a_signed_notice_is_tried_again_and_follows_no_redirect(system, acme, kim, receiver):
    webhook = await acme.add_webhook(f"{receiver.url}/hook-with-a-token")
    await said((await system.tenant()).as_person("kim"))
    receiver.statuses = [307]
    chat = await said(kim, "A private message")
    (first_path, first, _), (path, body, headers) = await receiver.calls.get(), await receiver.calls.get()
    assert (first_path, first) == (path, body) and b"private" not in body
    event = Webhook(webhook.secret).verify(body, headers)
    assert (event["type"], event["data"]["chat_id"], event["data"]["id"]) == (
        "turn.done",
        chat.id,
        headers["webhook-id"],
    )
    stored = await system.raw_database() + await system.raw_histories()
    assert webhook.secret.encode() not in stored and b"hook-with-a-token" not in stored


async def test_a_removed_webhook_is_told_nothing_more(acme, kim, receiver):
    gone, kept = [await acme.add_webhook(f"{receiver.url}/{name}") for name in ("gone", "kept")]
    await acme.remove_webhook(gone.id)
    await said(kim, "refund it")
    path, body, _ = await receiver.calls.get()
    assert (path, json.loads(body)["type"]) == ("/kept", "turn.waiting") and receiver.calls.empty()
    assert [each.id for each in await acme.webhooks()] == [kept.id]
    events = [record.event for record in (await acme.audit()).rows if record.event.startswith("webhook")]
    assert events == ["webhook.removed", "webhook.added", "webhook.added"]


async def test_only_an_admin_of_the_tenant_manages_its_webhooks(system, acme, receiver):
    webhook, olga = await acme.add_webhook(f"{receiver.url}/hook"), acme.as_person("olga").admin
    for attempt in (olga.add_webhook(f"{receiver.url}/other"), olga.webhooks(), olga.remove_webhook(webhook.id)):
        with pytest.raises(Forbidden):
            await attempt
    with pytest.raises(NotFound):
        await (await system.tenant()).remove_webhook(webhook.id)
    for url in ("", "nowhere", "ftp://localhost/", "https://", "https://localhost:x/", "https://localhost/a b", 7):
        with pytest.raises(Invalid):
            await acme.add_webhook(url)
    with pytest.raises(TooLarge):
        for _ in range(notices.WEBHOOKS):
            await acme.add_webhook(f"{receiver.url}/hook")


async def test_a_tenants_admin_cannot_reach_an_internal_address(system, acme, kim, receiver):
    ada = acme.as_person("ada").admin
    with pytest.raises(Invalid, match="https"):
        await ada.add_webhook(f"{receiver.url}/hook")
    webhook = await ada.add_webhook(f"{receiver.url.replace('http', 'https')}/hook")
    await said(kim)

    async def its_dispatch():
        runs = system.temporal.list_workflows("WorkflowType = 'Dispatch'")
        return [run.id async for run in runs if run.id.endswith(webhook.id)]

    [workflow_id] = await eventually(its_dispatch)
    with pytest.raises(WorkflowFailureError) as failed:
        await system.temporal.get_workflow_handle(workflow_id).result()
    assert "not public" in failed.value.cause.cause.message


async def test_webhooks_over_http_and_in_the_cli(system, acme, receiver, listener):
    address, cli = f"{receiver.url.replace('http', 'https')}/hook", Cli(environment(system.settings))
    cli.env["TURNKEEP_TENANT"] = acme.name
    async with (
        serving(create_app(system.chats)) as url,
        httpx2.AsyncClient(base_url=f"{url}/v1", trust_env=False) as http,
    ):
        ada, kim = await Api.of(http, acme, "ada"), await Api.of(http, acme, "kim")
        assert await refusal(kim("POST", "/webhooks", {"url": address})) == (403, "forbidden")
        over_http, in_cli = await ada("POST", "/webhooks", {"url": address}), await cli.json("webhook", "add", address)
        assert over_http.pop("secret") != in_cli.pop("secret")
        assert await ada("GET", "/webhooks") == await cli.json("webhook", "list") == [over_http, in_cli]
        await ada("DELETE", f"/webhooks/{in_cli['id']}")
        await cli.ok("webhook", "remove", over_http["id"])
        assert await acme.webhooks() == []

        naming = {"agent": "support", "message": "Hello", "notify": listener.id}
        assert await refusal(ada("POST", "/chats", naming)) == (400, "invalid")  # a token gives no right in Temporal
    turn = await cli.json("conversation", "start", "support", "Hello", "--notify", listener.id)
    assert [notice["turn_id"] for notice in await listener.heard(1)] == [turn["id"]]
