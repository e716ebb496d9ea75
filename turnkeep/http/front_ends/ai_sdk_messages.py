"""A draft as the Vercel AI SDK's chunks, and stored turns as its messages."""

import json
from collections.abc import AsyncIterator, Sequence
from typing import Any

from pydantic_ai.ui.vercel_ai import request_types as ui
from pydantic_ai.ui.vercel_ai import response_types as chunks

from turnkeep.core.parts import FilePart, SourcePart, TextPart
from turnkeep.core.stream import Channel
from turnkeep.core.views import TurnResult
from turnkeep.http.front_ends.draft import Attachment, ChangedCard, Draft, MoreText, Shown, ToolCard
from turnkeep.http.front_ends.files import FileUrls
from turnkeep.http.front_ends.page_chat import Exchange, answer_id, files_newest_first

REWOUND = "The answer started over. Load the chat again to see it."

_FINISHES: dict[str | None, chunks.FinishReason] = {
    "complete": "stop",
    "length": "length",
    "content_filter": "content-filter",
}
_CARD_STATES = {"output-available": "done", "output-error": "failed", "output-denied": "denied"}
_TEXT_CHUNKS: dict[Channel, Any] = {
    "text": (chunks.TextStartChunk, chunks.TextDeltaChunk, chunks.TextEndChunk),
    "reasoning": (chunks.ReasoningStartChunk, chunks.ReasoningDeltaChunk, chunks.ReasoningEndChunk),
}


def _as_data(text: str) -> Any:
    """A tool's arguments or result, as an object or a list if it is one. The text `007` or `1e3` must stay text."""
    try:
        value = json.loads(text, parse_constant=str) if text.lstrip()[:1] in ("{", "[") else text
        json.dumps(value, ensure_ascii=False).encode()  # an escaped half of a surrogate pair cannot be sent
        return value
    except (ValueError, RecursionError):
        return text


def _metadata(turn: TurnResult) -> dict[str, Any]:
    return {"chatId": turn.chat_id, "turnId": turn.id, "state": turn.state, "versions": list(turn.versions)}


def _error(turn: TurnResult) -> dict[str, Any] | None:
    if turn.corrupt:
        return {"code": "corrupt", "message": "This turn failed its integrity check."}
    return {"code": turn.error_code, "message": turn.error} if turn.state == "failed" else None


def shown_in(parts: Sequence[dict[str, Any]]) -> Shown:
    shown = Shown()
    for part in parts:
        if (kind := part.get("type")) in ("text", "reasoning") and part.get("text"):
            shown.texts["text" if kind == "text" else "reasoning"].append(str(part["text"]))
        elif "toolCallId" in part:
            shown.cards[str(part["toolCallId"])] = _CARD_STATES.get(str(part.get("state")), "running")
        elif kind in ("file", "source-url", "source-document"):
            shown.attachments += 1
    return shown


class MessageWriter:
    """Keeps one assistant message of a page in step with a draft."""

    def __init__(
        self,
        message_id: str,
        shown: Shown | None = None,
        first: Sequence[chunks.BaseChunk] = (),
        *,
        earlier: Draft | None = None,
        is_replay: bool = False,
    ) -> None:
        """`earlier` is the part of the answer that another message shows, above the reply to a question."""
        self._id, self._shown, self._is_replay = message_id, shown or Shown(), is_replay
        self._first: Sequence[chunks.BaseChunk] | None = first
        self._elsewhere: set[str] = set()
        if earlier:
            own_cards, self._shown = self._shown.cards, Shown()
            self._shown.catch_up(earlier)
            self._elsewhere = self._shown.cards.keys() - own_cards.keys()
            self._shown.cards |= own_cards
        self._writing: tuple[Channel, str] | None = None
        self.is_finished = False

    async def write(self, draft: Draft, chat_id: str, urls: FileUrls) -> AsyncIterator[chunks.BaseChunk]:
        if self._first is not None:
            for chunk in (chunks.StartChunk(message_id=self._id, message_metadata={"chatId": chat_id}), *self._first):
                yield chunk
            self._first = None
        if self._shown.is_outdated_by(draft):
            # No chunk takes text back. A page that does not load the chat again must at least not call this the answer.
            yield chunks.MessageMetadataChunk(message_metadata={"rewound": True})
            yield chunks.ErrorChunk(error_text=REWOUND)
            self.is_finished = True
            return
        for news in self._shown.catch_up(draft):
            if isinstance(news, MoreText):
                made = self._text(news)
            elif isinstance(news, ChangedCard):
                made = self._end_text() + ([] if news.card.id in self._elsewhere else _card_chunks(news))
            elif isinstance(news.part, FilePart):
                made = [chunks.FileChunk(url=await urls.of(news.part), media_type=news.part.media_type)]
            else:
                made = [_source_chunk(news.number, news.part)]
            for chunk in made:
                yield chunk
        if status := self._shown.new_status(draft):
            yield chunks.DataChunk(type="data-status", data=status, transient=True)
        for chunk in self._closing(draft):
            yield chunk

    def _text(self, more: MoreText) -> list[chunks.BaseChunk]:
        start, delta, _ = _TEXT_CHUNKS[more.channel]
        passage, made = (more.channel, f"{more.channel}-{more.number}"), []
        if self._writing != passage:
            made, self._writing = [*self._end_text(), start(id=passage[1])], passage
        return [*made, delta(id=passage[1], delta=more.text)]

    def _end_text(self) -> list[chunks.BaseChunk]:
        writing, self._writing = self._writing, None
        return [_TEXT_CHUNKS[writing[0]][2](id=writing[1])] if writing else []

    def _closing(self, draft: Draft) -> list[chunks.BaseChunk]:
        if not (draft.ended or draft.requests):
            return []
        made, self.is_finished = self._end_text(), True
        if not (turn := draft.ended):
            for asked in draft.requests:
                if asked.kind == "question":
                    data = {"question": asked.question, "choices": list(asked.choices)}
                    made.append(chunks.DataChunk(type="data-question", id=asked.id, data=data))
            return [*made, chunks.FinishChunk(finish_reason="tool-calls", message_metadata={"state": "waiting"})]
        if turn.output_type:
            made.append(chunks.DataChunk(type="data-output", id="output", data=turn.output))
        if error := _error(turn):
            made.append(chunks.DataChunk(type="data-error", id="error", data=error))
        reason = "error" if error else _FINISHES.get(turn.finish, "other")
        made.append(chunks.FinishChunk(finish_reason=reason, message_metadata=_metadata(turn)))
        return [*made, chunks.ErrorChunk(error_text=error["message"])] if error and not self._is_replay else made


def _card_chunks(change: ChangedCard) -> list[chunks.BaseChunk]:
    card = change.card
    # As run by the provider, or the page would take it for a tool of its own to run.
    call: dict[str, Any] = {"tool_call_id": card.id, "provider_executed": True}
    made: list[chunks.BaseChunk] = []
    if change.is_new:
        made.append(chunks.ToolInputAvailableChunk(**call, tool_name=card.name, input=_as_data(card.arguments or "{}")))
    match card.state:
        case "asking":
            made.append(chunks.ToolApprovalRequestChunk(approval_id=card.request_id, tool_call_id=card.id))
        case "done":
            made.append(chunks.ToolOutputAvailableChunk(**call, output=_as_data(card.result)))
        case "failed":
            made.append(chunks.ToolOutputErrorChunk(**call, error_text=card.result))
        case "denied":
            made.append(chunks.ToolOutputDeniedChunk(tool_call_id=card.id))
    return made


def _source_fields(number: int, source: SourcePart) -> dict[str, Any]:
    found = (
        {"url": source.url, "title": source.title}
        if source.url
        else {"media_type": "text/plain", "title": source.title or ""}
    )
    return {"source_id": f"source-{number}", **found}


def _source_chunk(number: int, source: SourcePart) -> chunks.BaseChunk:
    return (chunks.SourceUrlChunk if source.url else chunks.SourceDocumentChunk)(**_source_fields(number, source))


async def as_messages(exchanges: Sequence[Exchange], urls: FileUrls) -> list[ui.UIMessage]:
    messages: list[ui.UIMessage] = []
    await urls.fetch_ahead(files_newest_first(exchanges))
    for exchange in reversed(exchanges):  # so that the newest files are the ones inlined
        turn = exchange.turn
        if exchange.answer and (ended := exchange.answer.ended):
            parts = [await _answer_part(news, urls) for news in Shown().catch_up(exchange.answer)]
            if ended.output_type:
                parts.append(ui.DataUIPart(type="data-output", id="output", data=ended.output))
            if error := _error(ended):
                parts.append(ui.DataUIPart(type="data-error", id="error", data=error))
            messages.append(
                ui.UIMessage(id=answer_id(turn.id), role="assistant", parts=parts, metadata=_metadata(ended))
            )
        said = [
            ui.TextUIPart(text=part.text) if isinstance(part, TextPart) else await _file_part(part, urls)
            for part in turn.message_parts
        ]
        messages.append(ui.UIMessage(id=turn.id, role="user", parts=[*said] or [ui.TextUIPart(text="")]))
    return messages[::-1]


async def _file_part(file: FilePart, urls: FileUrls) -> ui.FileUIPart:
    return ui.FileUIPart(url=await urls.of(file), media_type=file.media_type, filename=file.name)


async def _answer_part(news: MoreText | ChangedCard | Attachment, urls: FileUrls) -> ui.UIMessagePart:
    if isinstance(news, MoreText):
        return (ui.TextUIPart if news.channel == "text" else ui.ReasoningUIPart)(text=news.text, state="done")
    if isinstance(news, ChangedCard):
        return _card_part(news.card)
    if isinstance(news.part, FilePart):
        return await _file_part(news.part, urls)
    return (ui.SourceUrlUIPart if news.part.url else ui.SourceDocumentUIPart)(**_source_fields(news.number, news.part))


def _card_part(card: ToolCard) -> ui.UIMessagePart:
    call: dict[str, Any] = {"type": f"tool-{card.name}", "tool_call_id": card.id, "provider_executed": True}
    call["input"] = _as_data(card.arguments or "{}")
    if card.state == "denied":
        return ui.ToolOutputDeniedPart(**call, approval=ui.ToolApprovalResponded(id=card.id, approved=False))
    if card.state == "failed":
        return ui.ToolOutputErrorPart(**call, error_text=card.result)
    return ui.ToolOutputAvailablePart(**call, output=_as_data(card.result))
