"""An answer as a page should show it now, from its events or from its stored parts. Neither protocol is known here."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from turnkeep.core.parts import TOOL_FAILED, FilePart, SourcePart
from turnkeep.core.parts import ReasoningPart as Reasoning
from turnkeep.core.parts import TextPart as Text
from turnkeep.core.parts import ToolCallPart as Call
from turnkeep.core.parts import ToolResultPart as Result
from turnkeep.core.stream import Channel, Event
from turnkeep.core.views import Request, TurnResult
from turnkeep.services.turns.denials import Denial

DENIED = "The tool call was denied."
UNFINISHED = "The turn ended before this call did."


@dataclass
class Passage:
    """Text or reasoning, up to the next tool call or wait."""

    channel: Channel
    written: str

    @property
    def text(self) -> str:
        """A stream puts a blank line between replies, which a page shows apart anyway."""
        return self.written.removeprefix("\n\n")


@dataclass
class ToolCard:
    id: str
    name: str
    arguments: str
    state: Literal["running", "asking", "done", "failed", "denied"] = "running"
    result: str = ""
    request_id: str = ""
    """While it is `asking` for approval."""
    nested: bool = False
    """An agent inside a tool made the call. It is shown only to be approved."""


Item = Passage | ToolCard | SourcePart | FilePart


def card_id(turn_id: str, call_id: str) -> str:
    """A call's own ID is unique only in its turn."""
    return f"{turn_id}:{call_id}"


@dataclass
class Draft:
    items: list[Item] = field(default_factory=list)
    status: Event | None = None
    """Why nothing is being written: the last event, if it is `waiting`, `retrying` or `delayed`."""
    requests: Sequence[Request] = ()
    """The approvals and questions that the turn waits for, and that this caller may settle."""
    ended: TurnResult | None = None
    denials: Sequence[Denial] = ()
    _waits: Counter[str] = field(default_factory=Counter)
    _cards: dict[str, ToolCard] = field(default_factory=dict)
    _open: dict[Channel, Passage] = field(default_factory=dict)

    @classmethod
    def stored(cls, turns: Sequence[TurnResult], denials: Sequence[Denial]) -> "Draft":
        draft = cls(denials=denials)
        for turn in turns:
            for part in turn.parts:
                match part:
                    case Text(text) | Reasoning(text):
                        draft.items.append(Passage("text" if isinstance(part, Text) else "reasoning", text))
                    case Call(call_id, name, arguments):
                        draft._card(card_id(turn.id, call_id), name, arguments)
                    case Result():
                        draft.items += part.files
                    case _:
                        draft.items.append(part)
            draft.end(turn)
        return draft

    def add(self, turn_id: str, events: Iterable[Event]) -> None:
        for event in events:
            self.status = event if event.type in ("waiting", "retrying", "delayed") else None
            match event.type:
                case "text" | "reasoning":
                    if event.type not in self._open:
                        self._open[event.type] = Passage(event.type, "")
                        self.items.append(self._open[event.type])
                    self._open[event.type].written += event.text
                case "rewind" | "rewind_reasoning":
                    self._take_back("text" if event.type == "rewind" else "reasoning", event.drop)
                case "tool_call":
                    self._card(card_id(turn_id, event.call_id), event.tool, event.arguments).nested = event.nested
                case "tool_result" if card := self._cards.get(card_id(turn_id, event.call_id)):
                    _finish(card, event.result, failed=event.failed)
                case "waiting" | "resumed":
                    self._waits[turn_id] += event.type == "waiting"
                    for each in self.denials:
                        if (each.turn_id, each.wait) == (turn_id, self._waits[turn_id]) and each.arguments is not None:
                            _deny(self._card(card_id(turn_id, each.call_id), each.tool, each.arguments))
                case "source" | "file" if event.part:
                    self.items.append(event.part)
            if event.type in ("tool_call", "waiting", "end"):
                self._open.clear()

    def wait_for(self, requests: Sequence[Request]) -> None:
        self.requests = requests
        for request in requests:
            if request.kind == "approval":
                card = self._card(card_of(request), request.name, request.arguments or "")
                card.state, card.request_id = "asking", request.id

    def end(self, turn: TurnResult) -> None:
        """Only the stored parts tell of files from tools, and of calls that were denied or that a provider ran."""
        self.ended = turn
        for part in turn.parts:
            if isinstance(part, Call):
                self._card(card_id(turn.id, part.call_id), part.name, part.arguments)
            elif isinstance(part, Result) and (card := self._cards.get(card_id(turn.id, part.call_id))):
                _finish(card, part.result, failed=part.failed)
                self.items += [file for file in part.files if file not in self.items]
        denied = {card_id(each.turn_id, each.call_id) for each in self.denials}
        for card in self._cards.values():
            if card.id in denied:
                _deny(card)
            elif card.state == "running":
                _finish(card, UNFINISHED, failed=True)

    def passages(self, channel: Channel) -> list[Passage]:
        """Those that have text."""
        return [item for item in self.items if isinstance(item, Passage) and item.channel == channel and item.text]

    def _card(self, id: str, name: str, arguments: str) -> ToolCard:
        if id not in self._cards:
            self._cards[id] = ToolCard(id, name, arguments)
            self.items.append(self._cards[id])
        return self._cards[id]

    def _take_back(self, channel: Channel, count: int) -> None:
        for item in reversed(self.items):
            if count and isinstance(item, Passage) and item.channel == channel:
                kept = max(0, len(item.written) - count)
                item.written, count = item.written[:kept], count - (len(item.written) - kept)


def card_of(request: Request) -> str:
    return card_id(request.turn_id, request.call_id or request.id)


def _deny(card: ToolCard) -> None:
    card.state, card.result = "denied", DENIED


def _finish(card: ToolCard, result: str, *, failed: bool) -> None:
    card.state, card.result = ("failed", result or TOOL_FAILED) if failed else ("done", result)


@dataclass
class Shown:
    """What a page has been given of one answer."""

    texts: dict[Channel, list[str]] = field(default_factory=lambda: {"text": [], "reasoning": []})
    cards: dict[str, str] = field(default_factory=dict)
    """The state of each."""
    attachments: int = 0
    has_status: bool = False

    def new_status(self, draft: Draft) -> dict[str, Any] | None:
        """What to tell the page of why nothing is being written. When that is over, its `status` is null, once."""
        had_status, event = self.has_status, None if draft.requests else draft.status
        self.has_status = event is not None
        if event:
            return {"status": event.type, "seconds": event.seconds or None, "cause": event.cause}
        return {"status": None, "seconds": None, "cause": None} if had_status else None

    def is_outdated_by(self, draft: Draft) -> bool:
        """Whether the page holds text that was taken back."""
        for channel, texts in self.texts.items():
            now = draft.passages(channel)
            if len(now) < len(texts) or not all(a.text.startswith(b) for a, b in zip(now, texts, strict=False)):
                return True
        return False

    def catch_up(self, draft: Draft) -> list["News"]:
        """What the page lacks, in order. It counts as shown from here on."""
        news: list[News] = []
        counts, attachments = {"text": 0, "reasoning": 0}, 0
        for item in draft.items:
            if isinstance(item, Passage) and (text := item.text):
                texts, number = self.texts[item.channel], counts[item.channel]
                counts[item.channel] += 1
                if number == len(texts):
                    texts.append("")
                if len(text) > len(texts[number]):
                    news.append(MoreText(item.channel, number, text[len(texts[number]) :]))
                    texts[number] = text
            elif isinstance(item, ToolCard):
                before = self.cards.get(item.id)
                if before != item.state and (before or not item.nested or item.state == "asking"):
                    news.append(ChangedCard(item, is_new=before is None))
                    self.cards[item.id] = item.state
            elif not isinstance(item, Passage) and (attachments := attachments + 1) > self.attachments:
                news.append(Attachment(attachments, item))
                self.attachments = attachments
        return news


@dataclass
class MoreText:
    channel: Channel
    number: int
    """Which of the channel's passages it adds to."""
    text: str


@dataclass
class ChangedCard:
    card: ToolCard
    is_new: bool


@dataclass
class Attachment:
    number: int
    part: SourcePart | FilePart


News = MoreText | ChangedCard | Attachment
