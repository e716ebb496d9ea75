"""The routes for the Vercel AI SDK's `useChat`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Header, Request, Response
from pydantic import TypeAdapter
from pydantic_ai.ui.vercel_ai import request_types as ui
from pydantic_ai.ui.vercel_ai import response_types as chunks

from turnkeep.client.turn import Turn
from turnkeep.core import limits
from turnkeep.core.refusals import Invalid
from turnkeep.http.api.events import streamed
from turnkeep.http.api.inputs import Cursor, Limit, Me
from turnkeep.http.api.routes import Routes
from turnkeep.http.front_ends import bodies, files
from turnkeep.http.front_ends.ai_sdk_messages import MessageWriter, as_messages, shown_in
from turnkeep.http.front_ends.draft import card_id
from turnkeep.http.front_ends.page_chat import Message, PageChat, answer_id

routes = Routes("front ends")

_SDK_VERSION = 6
"""The first with tool approvals. Later ones read the same chunks."""
_OWN_FIELDS = ("id", "messages", "message", "trigger", "messageId")
_FILE = TypeAdapter(ui.FileUIPart)
_BODY = bodies.described(
    {
        "id": {"type": "string", "description": "The page's own ID for the chat, or a chat's ID."},
        "messages": {"type": "array", "items": {"type": "object"}, "description": "Only the last is read."},
        "trigger": {"enum": ["submit-message", "regenerate-message"]},
        "messageId": {"type": "string"},
    },
    ["id", "messages"],
    {"id": "chat-1", "messages": [{"id": "m1", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}]},
)
_STREAM: dict[int | str, Any] = {200: {"description": "A UI message stream.", "content": {"text/event-stream": {}}}}

Key = Annotated[
    str | None, Header(alias="Idempotency-Key", description="Tells a repeated `regenerate` from a new one.")
]


# The published request types refuse any field that a newer SDK adds, so these name only what is read.
class _UIMessage(msgspec.Struct):
    id: str
    role: Literal["user", "assistant"]
    parts: Annotated[list[dict[str, Any]], msgspec.Meta(max_length=10_000)]


class _Request(msgspec.Struct, rename="camel"):
    id: str
    messages: list[msgspec.Raw] = []
    message: msgspec.Raw = msgspec.Raw()
    """The SDK's guide to storing chats has a page send its last message under this name."""
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None


class _Approval(msgspec.Struct):
    id: str
    approved: bool
    reason: str | None = None


@routes("POST", "/ai-sdk/{agent}", responses=_STREAM, body=_BODY)
async def ai_sdk_send(request: Request, me: Me, agent: str, key: Key = None) -> Response:
    """Send, edit, regenerate or approve, and stream the answer. Other fields of the body are the turn's `context`."""
    raw = await bodies.read_body(request)
    body = bodies.decode(raw, _Request)
    if not (body.message or body.messages):
        raise Invalid("The request has no message. Send the newest in `messages`.")
    newest = bodies.decode(body.message or body.messages[-1], _UIMessage, "newest message")
    chat = await PageChat.find(me, agent, body.id)
    if newest.role == "assistant":
        return await _go_on(request, chat, newest)
    extra = {
        name: value for name, value in bodies.decode(raw, dict[str, msgspec.Raw]).items() if name not in _OWN_FIELDS
    }
    message = _message(newest, {name: bodies.decode(value, object) for name, value in extra.items()} or None)
    if body.trigger == "regenerate-message":
        named = body.message_id if body.message_id != newest.id else None
        turn = await chat.regenerate(message, key or named)
    elif body.message_id == newest.id:
        turn = await chat.edit(message)
    else:
        before = await chat.waiting_answer()
        turn = await chat.send(message)
        if before and turn.id == before.turn_id:  # the message answered a question, so the rest goes below it
            return await _stream(request, chat, turn, MessageWriter(answer_id(newest.id), earlier=before.draft))
    return await _stream(request, chat, turn, MessageWriter(answer_id(turn.id)))


def _message(newest: _UIMessage, context: dict[str, Any] | None) -> Message:
    texts = [part.get("text") for part in newest.parts if part.get("type") == "text"]
    if not all(isinstance(text, str) for text in texts):
        raise Invalid("A text part of the newest message has no text.")
    named = [part for part in newest.parts if part.get("type") == "file"]
    limits.file_count(named)
    known = ({name: part.get(name) for name in ("url", "mediaType", "filename")} for part in named)
    parts = [bodies.validate(part, _FILE, "file") for part in known]
    attached = [files.from_url(part.url, part.media_type, part.filename) for part in parts]
    return Message(newest.id, "\n\n".join(map(str, texts)), attached, context)


async def _go_on(request: Request, chat: PageChat, answer: _UIMessage) -> Response:
    """The page's copy of an answer counts for its decisions, and for what it need not be sent again."""
    responded = [part for part in answer.parts if part.get("state") == "approval-responded"]
    limits.page_size(len(responded) or 1)
    first: list[chunks.BaseChunk] = []
    shown, before = shown_in(answer.parts), await chat.waiting_answer()
    for part in responded:
        approval = bodies.decode(msgspec.json.encode(part.get("approval")), _Approval, "approval")
        decided = await chat.decide(approval.id, approve=approval.approved, text=approval.reason or "")
        # A card that stayed `approval-responded` would have the page send it again and again.
        call_id = str(part.get("toolCallId") or card_id(decided.turn_id, decided.id))
        if decided.state == "approved":
            first.append(
                chunks.ToolInputAvailableChunk(
                    tool_call_id=call_id, tool_name=decided.name, input=part.get("input", {}), provider_executed=True
                )
            )
        else:
            first.append(chunks.ToolOutputDeniedChunk(tool_call_id=call_id))
        shown.cards[call_id] = "running" if decided.state == "approved" else "denied"
    turn = await chat.latest()
    if turn is None:
        raise Invalid("This chat has no turn yet. Send a user's message.")
    if answer.id == answer_id(turn.id):
        return await _stream(request, chat, turn, MessageWriter(answer.id, shown, first))
    # The message holds only what came after a question.
    return await _stream(request, chat, turn, MessageWriter(answer.id, shown, first, earlier=before and before.draft))


@routes("GET", "/ai-sdk/{agent}/{id}/stream", responses={**_STREAM, 204: {"description": "The chat has no turn."}})
async def ai_sdk_resume(request: Request, me: Me, agent: str, id: str) -> Response:
    """The newest answer from its start, whether or not it is still being written."""
    chat = await PageChat.find(me, agent, id)
    if turn := await chat.latest():
        return await _stream(request, chat, turn, MessageWriter(answer_id(turn.id), is_replay=True))
    return Response(status_code=204)


class UIMessages(msgspec.Struct):
    chat_id: str | None
    """For the rest of the API. None until the first message."""
    messages: list[dict[str, Any]]
    cursor: str | None


@routes("GET", "/ai-sdk/{agent}/{id}/messages")
async def ai_sdk_messages(
    request: Request, me: Me, agent: str, id: str, limit: Limit = 50, cursor: Cursor = None
) -> UIMessages:
    """The newest turns as `useChat`'s messages. An answer that is not finished comes by resuming."""
    chat = await PageChat.find(me, agent, id)
    exchanges, older = await chat.read(limit, cursor)
    messages = await as_messages(exchanges, files.FileUrls(request, chat.chat))
    dumped = [message.model_dump(mode="json", by_alias=True) for message in messages]
    return UIMessages(chat.chat.id if chat.exists else None, dumped, older)


@routes("POST", "/ai-sdk/{agent}/{id}/stop")
async def ai_sdk_stop(me: Me, agent: str, id: str) -> None:
    """Stop the chat's turn. Closing a stream does not, since a reload closes it too."""
    await (await PageChat.find(me, agent, id)).stop()


def _frame(chunk: chunks.BaseChunk) -> bytes:
    return f"data: {chunk.encode(_SDK_VERSION)}\n\n".encode()


def _problem(problem: bytes) -> bytes:
    return _frame(chunks.ErrorChunk(error_text=problem.decode()))


async def _stream(request: Request, chat: PageChat, turn: Turn, writer: MessageWriter) -> Response:
    drafts, urls = await chat.follow(turn), files.FileUrls(request, chat.chat)

    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(drafts):
            async for draft in drafts:
                yield b"".join([_frame(chunk) async for chunk in writer.write(draft, chat.chat.id, urls)])
                if writer.is_finished:
                    break
        yield _frame(chunks.DoneChunk())

    return streamed(request, frames(), _problem, {"x-vercel-ai-ui-message-stream": "v1"}, breaks_off=True)
