"""A draft as AG-UI's events, and stored turns as its messages."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from ag_ui import core as ag
from ag_ui.encoder import EventEncoder

from turnkeep.client.turn import Turn
from turnkeep.core.parts import FilePart, TextPart
from turnkeep.core.stream import Channel
from turnkeep.core.views import Request, TurnResult
from turnkeep.http.front_ends.draft import Attachment, ChangedCard, Draft, MoreText, Shown, ToolCard, card_of
from turnkeep.http.front_ends.files import FileUrls
from turnkeep.http.front_ends.page_chat import Exchange, answer_id, files_newest_first

_ENCODER = EventEncoder()
_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}
_MEDIA: dict[str, Any] = {"image": ag.ImagePart, "audio": ag.AudioPart, "video": ag.VideoPart}
_ENDED_CALL = ("done", "failed", "denied")


def frame(event: ag.BaseEvent) -> bytes:
    return _ENCODER.encode(event).encode()


def _raw(message: Any) -> msgspec.Raw:
    return msgspec.Raw(message.model_dump_json(by_alias=True))


class RunWriter:
    """Keeps a page's messages in step with a draft. A snapshot replaces them wherever adding to them will not do."""

    def __init__(
        self, thread_id: str, run_id: str, urls: FileUrls, earlier: Sequence[msgspec.Raw], *, replaces: bool
    ) -> None:
        """`earlier` are the messages above this answer. `replaces` says that the page may hold others."""
        self._run: dict[str, Any] = {"thread_id": thread_id, "run_id": run_id}
        self._urls, self._earlier, self._replaces = urls, earlier, replaces
        self._shown = Shown()
        self._writing: tuple[Channel, str] | None = None

    def start(self) -> bytes:
        return frame(ag.RunStartedEvent(**self._run))

    def finish_empty(self) -> bytes:
        return self._snapshot([]) + frame(ag.RunFinishedEvent(**self._run))

    async def write(self, turn_id: str, draft: Draft) -> bytes:
        events: list[ag.BaseEvent] = []
        if self._replaces or self._shown.is_outdated_by(draft):
            ending, self._shown, self._replaces = self._end_text(), Shown(has_status=self._shown.has_status), False
            messages = await _answer_messages(turn_id, self._shown.catch_up(draft), self._urls)
            written = b"".join(map(frame, ending)) + self._snapshot(messages)
        else:
            written = b""
            for news in self._shown.catch_up(draft):
                if isinstance(news, MoreText):
                    events += self._text(turn_id, news)
                elif isinstance(news, ChangedCard):
                    events += self._end_text() + _card_events(turn_id, news)
                else:
                    made = await _activity(turn_id, news, self._urls)
                    events.append(
                        ag.ActivitySnapshotEvent(
                            message_id=made.id, activity_type=made.activity_type, content=made.content
                        )
                    )
        if status := self._shown.new_status(draft):
            events.append(ag.CustomEvent(name="status", value=status))
        return written + b"".join(map(frame, events))

    def finish(self, draft: Draft, state: Any) -> bytes:
        events = self._end_text()
        if state is not None:
            events.append(ag.StateSnapshotEvent(snapshot=state))
        if not (turn := draft.ended):
            waiting = ag.RunFinishedInterruptOutcome(interrupts=[_interrupt(each) for each in draft.requests])
            events.append(ag.RunFinishedEvent(**self._run, outcome=waiting))
        elif turn.state == "failed":
            events.append(ag.RunErrorEvent(message=turn.error or "", code=turn.error_code))
        else:
            outcome = ag.RunFinishedCancelledOutcome() if turn.state == "cancelled" else ag.RunFinishedSuccessOutcome()
            facts = {"chatId": turn.chat_id, "turnId": turn.id, "finish": turn.finish}
            events.append(ag.RunFinishedEvent(**self._run, outcome=outcome, result=turn.output, metadata=facts))
        return b"".join(map(frame, events))

    def _snapshot(self, answer: Sequence[Any]) -> bytes:
        # Encoded here, so that the page's own messages go back as they came, undecoded.
        event = {"type": ag.EventType.MESSAGES_SNAPSHOT, "messages": [*self._earlier, *map(_raw, answer)]}
        return b"data: %s\n\n" % msgspec.json.format(msgspec.json.encode(event), indent=-1)

    def _text(self, turn_id: str, more: MoreText) -> list[ag.BaseEvent]:
        id, events = _passage_id(turn_id, more), []
        if self._writing != (more.channel, id):
            events, self._writing = self._end_text(), (more.channel, id)
            if more.channel == "text":
                events.append(ag.TextMessageStartEvent(message_id=id, role="assistant"))
            else:
                events += [ag.ReasoningStartEvent(message_id=id), ag.ReasoningMessageStartEvent(message_id=id)]
        content = ag.TextMessageContentEvent if more.channel == "text" else ag.ReasoningMessageContentEvent
        return [*events, content(message_id=id, delta=more.text)]

    def _end_text(self) -> list[ag.BaseEvent]:
        writing, self._writing = self._writing, None
        match writing:
            case ("text", id):
                return [ag.TextMessageEndEvent(message_id=id)]
            case ("reasoning", id):
                return [ag.ReasoningMessageEndEvent(message_id=id), ag.ReasoningEndEvent(message_id=id)]
        return []


def _passage_id(turn_id: str, more: MoreText) -> str:
    return f"{answer_id(turn_id)}:{more.channel}-{more.number}"


def _card_ids(turn_id: str, card: ToolCard) -> tuple[str, str]:
    """Those of the call's message, and of its result's."""
    return f"{answer_id(turn_id)}:call-{card.id}", f"{answer_id(turn_id)}:result-{card.id}"


def _card_events(turn_id: str, change: ChangedCard) -> list[ag.BaseEvent]:
    card, events = change.card, list[ag.BaseEvent]()
    call, result = _card_ids(turn_id, card)
    if change.is_new:
        events += [
            ag.ToolCallStartEvent(tool_call_id=card.id, tool_call_name=card.name, parent_message_id=call),
            ag.ToolCallArgsEvent(tool_call_id=card.id, delta=card.arguments or "{}"),
            ag.ToolCallEndEvent(tool_call_id=card.id),
        ]
    if card.state in _ENDED_CALL:
        how = {"state": card.state}
        events.append(
            ag.ToolCallResultEvent(message_id=result, tool_call_id=card.id, content=card.result, metadata=how)
        )
    return events


def _interrupt(request: Request) -> ag.Interrupt:
    if request.kind == "approval":
        message = f"Allow {request.name}?"
        return ag.Interrupt(
            id=request.id, reason="tool_call", message=message, tool_call_id=card_of(request), response_schema=_APPROVAL
        )
    schema = {"type": "string", **({"enum": list(request.choices)} if request.choices else {})}
    return ag.Interrupt(id=request.id, reason="input_required", message=request.question, response_schema=schema)


async def _activity(turn_id: str, news: Attachment, urls: FileUrls) -> ag.ActivityMessage:
    """An assistant's message has no place for sources or files."""
    if isinstance(part := news.part, FilePart):
        content = {"url": await urls.of(part), "mimeType": part.media_type, "filename": part.name}
    else:
        content = {"url": part.url, "title": part.title}
    return ag.ActivityMessage(
        id=f"{answer_id(turn_id)}:{part.type}-{news.number}", activity_type=part.type, content=content
    )


async def _answer_messages(
    turn_id: str, news: Sequence[MoreText | ChangedCard | Attachment], urls: FileUrls
) -> list[Any]:
    messages: list[Any] = []
    for each in news:
        if isinstance(each, MoreText):
            kind = ag.AssistantMessage if each.channel == "text" else ag.ReasoningMessage
            messages.append(kind(id=_passage_id(turn_id, each), content=each.text))
        elif isinstance(each, ChangedCard):
            card, (call, result) = each.card, _card_ids(turn_id, each.card)
            function = ag.FunctionCall(name=card.name, arguments=card.arguments or "{}")
            messages.append(ag.AssistantMessage(id=call, tool_calls=[ag.ToolCall(id=card.id, function=function)]))
            if card.state in _ENDED_CALL:
                how = {"state": card.state}
                messages.append(ag.ToolMessage(id=result, tool_call_id=card.id, content=card.result, metadata=how))
        else:
            messages.append(await _activity(turn_id, each, urls))
    return messages


async def _user_message(turn: TurnResult, id: str, urls: FileUrls) -> ag.UserMessage:
    if not any(isinstance(part, FilePart) for part in turn.message_parts):
        return ag.UserMessage(id=id, content=turn.message or "")
    content: list[Any] = []
    for part in turn.message_parts:
        if isinstance(part, TextPart):
            content.append(ag.TextPart(text=part.text))
        else:
            source = ag.UrlSource(value=await urls.of(part), mime_type=part.media_type)
            kind = _MEDIA.get(part.media_type.partition("/")[0], ag.DocumentPart)
            content.append(kind(source=source, metadata={"filename": part.name} if part.name else None))
    return ag.UserMessage(id=id, content=content)


async def as_messages(
    exchanges: Sequence[Exchange], urls: FileUrls, own_ids: Mapping[str, str], *, without_answer_of: Turn | None
) -> list[msgspec.Raw]:
    """A message that the page has keeps its ID: under a new one, the page would move it to the end."""
    messages: list[Any] = []
    await urls.fetch_ahead(files_newest_first(exchanges))
    for exchange in reversed(exchanges):  # so that the newest files are the ones inlined
        turn = exchange.turn
        if exchange.answer and not (without_answer_of and without_answer_of.id == turn.id):
            messages += reversed(await _answer_messages(turn.id, Shown().catch_up(exchange.answer), urls))
        id = next((own_ids[version] for version in turn.versions if version in own_ids), turn.id)
        messages.append(await _user_message(turn, id, urls))
    return [_raw(message) for message in reversed(messages)]
