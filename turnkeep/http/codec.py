"""Temporal's codec server protocol: `/decode` for Temporal UI and the CLI, `/encode` for senders with no key."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from google.protobuf import json_format
from msgspec.structs import replace
from starlette.middleware.cors import CORSMiddleware
from starlette.types import Receive, Scope, Send
from temporalio.api.common.v1 import Payload, Payloads

from turnkeep.codecs.envelope import key_id_of
from turnkeep.codecs.payloads import JSON, SealingCodec, is_sealed
from turnkeep.core import wire
from turnkeep.core.commands import Actor
from turnkeep.core.refusals import AlreadyExists, Corrupt, Invalid, TooLarge, no_such_chat
from turnkeep.http import codec_commands
from turnkeep.http.auth import authenticate, backend_of, bearer
from turnkeep.http.origins import origin
from turnkeep.services.privacy import codec_view
from turnkeep.transport.backend import Backend

PAYLOADS = 100
SEALED_NOTICE = "[sealed: only your tenant's chats open here, until they are erased or expire]"
WORKFLOW_ID = "workflowId"
"""The metadata in which `/encode` says where to send a command."""

_VIA = "codec"
_GIST = ("status", "code", "state", "waits", "turns", "text", "title", "person", "team", "mark", "name", "approve")
_PATH = re.compile("(/codec/[^/]+)?/(de|en)code")
_UI_HEADERS = ["Content-Type", "X-Namespace", "Authorization", "Authorization-Extras"]


def _plain(value: Any) -> Payload:
    return Payload(metadata={"encoding": JSON}, data=msgspec.json.encode(value))


def _gist_first(value: Any) -> Any:
    """A row of Temporal UI has room for some forty characters, which IDs would fill."""
    if not isinstance(value, dict):
        return value
    return {name: value[name] for name in _GIST if name in value} | value


async def decode(backend: Backend, actor: Actor, payloads: Sequence[Payload]) -> list[Payload]:
    """What turnkeep did not seal comes back as it is."""
    store, by_key = backend.store, defaultdict(list)
    answers = [_plain(SEALED_NOTICE) if is_sealed(payload) else payload for payload in payloads]
    for place, payload in enumerate(payloads):
        if is_sealed(payload):
            with suppress(Corrupt):
                by_key[key_id_of(payload.data)].append(place)
    for chat_id, places in by_key.items():
        if not await store.read(codec_view.is_in_reach, actor, chat_id):  # a list's key is no chat's
            continue
        decoded = await SealingCodec(store, wire.chat_workflow(chat_id)).decode([payloads[place] for place in places])
        opened = {
            place: its.data for place, its in zip(places, decoded, strict=True) if its.metadata["encoding"] == JSON
        }
        shown = await store.write(codec_view.view, actor, chat_id, list(opened.values()))
        for place, value in zip(opened, shown or (), strict=False):
            answers[place] = _plain(_gist_first(value))
    return answers


async def encode(backend: Backend, actor: Actor, payload: Payload) -> Payload:
    if is_sealed(payload) or codec_commands.is_command_id(value := codec_commands.read_json(payload.data)):
        return payload
    written, names_chat = codec_commands.command_from(value, actor)
    command = await backend.dispatcher.prepare(written)
    if names_chat and command.chat != written.chat:
        raise AlreadyExists(f"This turn's ID or thread leads to the chat {command.chat}. Send it to that chat.")
    workflow_id = wire.chat_workflow(command.chat)
    [sealed] = await SealingCodec(backend.store, workflow_id).encode([_plain(command)])
    if not is_sealed(sealed):
        raise no_such_chat()
    sealed.metadata[WORKFLOW_ID] = workflow_id.encode()
    return sealed


async def _payloads(request: Request) -> Sequence[Payload]:
    body = await request.body()
    if body.count(b",") > 50 * PAYLOADS:  # base64 has no commas, and protobuf parses each entry slowly
        raise TooLarge(f"A request holds at most {PAYLOADS} payloads, with a few fields each. Send them in parts.")
    try:
        payloads = json_format.Parse(body, Payloads(), ignore_unknown_fields=True).payloads
    except (json_format.ParseError, ValueError):
        raise Invalid('The body is {"payloads": [{"metadata": {...}, "data": ...}]}, with values in base64.') from None
    if len(payloads) > PAYLOADS:
        raise TooLarge(f"A request holds at most {PAYLOADS} payloads. Send them in parts.")
    return payloads


def _answer(payloads: Sequence[Payload]) -> Response:
    body = {"payloads": [json_format.MessageToDict(payload) for payload in payloads]}
    return Response(msgspec.json.encode(body), headers={"Cache-Control": "no-store"}, media_type="application/json")


async def _by_url(request: Request, token: str) -> Actor:
    return await authenticate(request, token)


async def _of_staff(request: Request, actor: Actor) -> Actor:
    """Temporal's history names staff and costs, and whoever encodes a first turn chooses its chat's ID."""
    await backend_of(request).store.read(codec_view.require_access, actor)
    return replace(actor, via=_VIA)


def _routes(caller: Any) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post("/decode")
    async def decoded(request: Request, actor: Annotated[Actor, Depends(caller)]) -> Response:
        return _answer(await decode(backend_of(request), await _of_staff(request, actor), await _payloads(request)))

    @router.post("/encode")
    async def encoded(request: Request, actor: Annotated[Actor, Depends(caller)]) -> Response:
        sender = await _of_staff(request, actor)
        return _answer([await encode(backend_of(request), sender, payload) for payload in await _payloads(request)])

    return router


class _CodecCors(CORSMiddleware):
    """Temporal UI gets the codec's two routes, and nothing else of the application."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and _PATH.fullmatch(scope["path"]):
            await super().__call__(scope, receive, send)
        else:
            await self.app(scope, receive, send)


def add_codec_server(app: FastAPI, ui_origins: Sequence[str], *, tokens_in_urls: bool) -> None:
    """`tokens_in_urls` adds `/codec/TOKEN/...`, for a Temporal UI with no login, which sends no token."""
    app.include_router(_routes(bearer))
    if tokens_in_urls:
        app.include_router(_routes(_by_url), prefix="/codec/{token}")
    origins = [origin(url, "Temporal UI's", "https://temporal.example.com") for url in ui_origins]
    app.add_middleware(
        _CodecCors, allow_origins=origins, allow_methods=["POST"], allow_headers=_UI_HEADERS, allow_credentials=True
    )
