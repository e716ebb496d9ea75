"""A running codec server, and the requests that Temporal's tools make of it."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2
from google.protobuf import json_format
from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload, Payloads

from tests.system import System
from turnkeep.codecs.payloads import is_sealed
from turnkeep.core import wire
from turnkeep.http.app import create_app

UI_ORIGIN = "https://temporal.example.com"


def sealed_in(message):
    if isinstance(message, Payload):
        return [message] if is_sealed(message) else []
    found = []
    for field, value in message.ListFields():
        if field.message_type:
            inner = [value] if isinstance(value, Message) else value.values() if hasattr(value, "values") else value
            found += [payload for each in inner if isinstance(each, Message) for payload in sealed_in(each)]
    return found


async def token_of(tenant, person):
    return (await tenant.create_token(person=person)).secret


@dataclass
class CodecServer:
    system: System
    http: httpx2.AsyncClient

    async def post(self, path, token, payloads):
        body = json_format.MessageToJson(Payloads(payloads=payloads))
        return await self.http.post(path, content=body, headers={"Authorization": f"Bearer {token}"})

    async def sealed(self, chat):
        """Every sealed payload of a chat's history."""
        runs = await self.system.runs(wire.chat_workflow(chat.id))
        return [payload for run in runs for event in run.events for payload in sealed_in(event)]

    async def decode(self, token, payloads):
        answer = (await self.post("/decode", token, payloads)).raise_for_status()
        return [json.loads(payload.data) for payload in json_format.Parse(answer.text, Payloads()).payloads]

    async def history(self, tenant, person, chat):
        return await self.decode(await token_of(tenant, person), await self.sealed(chat))

    async def commands(self, tenant, person, chat, kind):
        values = await self.history(tenant, person, chat)
        return [value for value in values if isinstance(value, dict) and value.get("kind") == kind]

    async def encode(self, token, value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        return await self.post("/encode", token, [Payload(metadata={"encoding": b"json/plain"}, data=data)])


@asynccontextmanager
async def codec_server(system):
    app = create_app(system.chats, ui_origins=[" HTTPS://Temporal.Example.com:443/namespaces "])
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as http:
        yield CodecServer(system, http)
