"""The routes for AG-UI's `HttpAgent`."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Annotated, Any

import msgspec
from ag_ui import core as ag
from fastapi import Request, Response
from pydantic import TypeAdapter

from turnkeep.client.turn import Turn
from turnkeep.core import limits
from turnkeep.core.parts import File
from turnkeep.core.refusals import Invalid
from turnkeep.http.api.events import streamed
from turnkeep.http.api.inputs import Me
from turnkeep.http.api.routes import Routes
from turnkeep.http.front_ends import bodies, files
from turnkeep.http.front_ends.ag_ui_events import RunWriter, as_messages, frame
from turnkeep.http.front_ends.page_chat import Message, PageChat, answer_id

routes = Routes("front ends")

_USER_MESSAGE, _RESUME = TypeAdapter(ag.UserMessage), TypeAdapter(ag.ResumeEntry)
_BODY = bodies.described(
    {
        "threadId": {"type": "string", "description": "The page's own ID for the chat, or a chat's ID."},
        "runId": {"type": "string"},
        "messages": {"type": "array", "items": {"type": "object"}, "description": "Only the last is taken."},
        "resume": {"type": "array", "items": {"type": "object"}},
        "forwardedProps": {"type": "object", "description": "The turn's `context`."},
    },
    ["threadId", "runId", "messages"],
    {"threadId": "chat-1", "runId": "run-1", "messages": [{"id": "m1", "role": "user", "content": "Hello"}]},
)
_STREAM: dict[int | str, Any] = {200: {"description": "AG-UI events.", "content": {"text/event-stream": {}}}}


class _Run(msgspec.Struct, rename="camel"):
    """What is read of `RunAgentInput`. A page's `state`, `tools` and `context` are not."""

    thread_id: str
    run_id: str
    messages: Annotated[list[msgspec.Raw], msgspec.Meta(max_length=100_000)]
    forwarded_props: dict[str, Any] | None = None
    resume: Annotated[list[Any], msgspec.Meta(max_length=limits.PAGE_ROWS)] | None = None


class _Head(msgspec.Struct):
    id: str
    role: str


@routes("POST", "/ag-ui/{agent}", responses=_STREAM, body=_BODY)
async def ag_ui_run(request: Request, me: Me, agent: str) -> Response:
    """Send or edit the last message, or settle interrupts. With neither, load the chat and follow its turn."""
    run = bodies.decode(await bodies.read_body(request), _Run)
    run_id = limits.name("run ID", run.run_id)
    heads = [bodies.decode(each, _Head, "message") for each in run.messages]
    chat = await PageChat.find(me, agent, run.thread_id)
    urls = files.FileUrls(request, chat.chat)
    if run.resume or not heads or heads[-1].role != "user":
        for entry in run.resume or ():
            await _settle(chat, bodies.validate(entry, _RESUME, "resume entry"))
        turn = await chat.latest()
        if turn and (own := _before_answer(heads, turn)) is not None:
            return await _stream(
                request, chat, turn, RunWriter(run.thread_id, run_id, urls, run.messages[:own], replaces=True)
            )
        exchanges, _ = await chat.read(limits.PAGE_ROWS, None)
        stored = await as_messages(exchanges, urls, chat.own_ids([head.id for head in heads]), without_answer_of=turn)
        return await _stream(request, chat, turn, RunWriter(run.thread_id, run_id, urls, stored, replaces=True))
    context = dict(run.forwarded_props or {})
    regenerates = context.pop("regenerate", False) is True
    newest = bodies.validate(bodies.decode(run.messages[-1], object), _USER_MESSAGE, "newest message")
    message = _message(newest, context or None)
    turn = await (chat.regenerate(message, run_id) if regenerates else chat.edit(message))
    # If the message answered a question, the page has the start of this answer.
    own = _before_answer(heads, turn)
    return await _stream(
        request, chat, turn, RunWriter(run.thread_id, run_id, urls, run.messages[:own], replaces=own is not None)
    )


def _before_answer(heads: Sequence[_Head], turn: Turn) -> int | None:
    """How many of the page's messages come before those of this turn's answer, if it has any."""
    return next((at for at, head in enumerate(heads) if head.id.startswith(answer_id(turn.id))), None)


def _message(newest: ag.UserMessage, context: dict[str, Any] | None) -> Message:
    if isinstance(newest.content, str):
        return Message(newest.id, newest.content, [], context)
    texts = [part.text for part in newest.content if isinstance(part, ag.TextPart)]
    media = [part for part in newest.content if not isinstance(part, ag.TextPart)]
    limits.file_count(media)
    return Message(newest.id, "\n\n".join(texts), [_file(part.source, part.metadata) for part in media], context)


def _file(source: ag.DataSource | ag.UrlSource | ag.FileSource, metadata: Any) -> File | str:
    name = metadata.get("filename") if isinstance(metadata, dict) else None
    if isinstance(source, ag.DataSource):
        return files.decoded(source.value, source.mime_type, name)
    return files.from_url(source.value, source.mime_type, name) if isinstance(source, ag.UrlSource) else source.value


async def _settle(chat: PageChat, entry: ag.ResumeEntry) -> None:
    match entry.payload:
        case _ if entry.status == "cancelled":
            await chat.cancel(entry.interrupt_id)
        case {"approved": bool(approved), **rest}:
            await chat.decide(entry.interrupt_id, approve=approved, text=str(rest.get("reason") or ""))
        case str(answer):
            await chat.answer(entry.interrupt_id, answer)
        case _:
            raise Invalid('A resume entry\'s payload is {"approved": true or false}, or the answer to a question.')


@routes("POST", "/ag-ui/{agent}/{thread_id}/stop")
async def ag_ui_stop(me: Me, agent: str, thread_id: str) -> None:
    """Stop the chat's turn. Closing a stream does not, since a reload closes it too."""
    await (await PageChat.find(me, agent, thread_id)).stop()


def _problem(problem: bytes) -> bytes:
    said = msgspec.json.decode(problem)
    return frame(ag.RunErrorEvent(message=said["detail"], code=said["code"]))


async def _stream(request: Request, chat: PageChat, turn: Turn | None, writer: RunWriter) -> Response:
    drafts = turn and await chat.follow(turn)

    async def frames() -> AsyncGenerator[bytes]:
        yield writer.start()
        if not (turn and drafts):
            yield writer.finish_empty()
            return
        async with aclosing(drafts):
            async for draft in drafts:
                yield await writer.write(turn.id, draft)
                if draft.ended or draft.requests:
                    yield writer.finish(draft, await chat.state())

    return streamed(request, frames(), _problem, breaks_off=True)
