"""A chat as Markdown or JSON."""

import re
from collections.abc import Iterator, Sequence

import msgspec
from markdown_it import MarkdownIt

from turnkeep.core.views import ChatPage, LogEntry, TurnResult

_PARSER = MarkdownIt()
_LIVE = ("html_block", "html_inline", "image")
_PUNCTUATION = re.compile(r"([\\`*_\[\]<>#!|&~])")
_LINE_END = re.compile(r"\r\n|\r|\n")
_STATUS = {"cancelled": "Stopped", "running": "Still running", "queued": "Queued", "waiting": "Waiting"}


def _plain(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\1", text)


def _quoted(text: str) -> str:
    """Markdown that keeps its formatting, but cannot leave its quote, run HTML or fetch an image."""
    quote = "\n".join(f"> {line}" if line else ">" for line in _LINE_END.split(text))
    if "<" in text or "![" in text:
        tokens = (inner for token in _PARSER.parse(quote) for inner in (token, *(token.children or ())))
        if "]:" in text or any(token.type in _LIVE for token in tokens):
            return quote.replace("<", "&lt;").replace("![", "!&#91;")
    return quote


def _turn(turn: TurnResult, tools: Sequence[str]) -> Iterator[str]:
    yield f"## {_plain(turn.sender)} · {turn.created_at:%Y-%m-%d %H:%M} UTC"
    if turn.corrupt:
        yield "*This turn is corrupt in storage and cannot be shown.*"
        return
    yield _quoted(turn.message or "")
    yield f"## {_plain(turn.agent)}"
    if turn.reasoning:
        yield from ("*Reasoning:*", _quoted(turn.reasoning))
    if tools:
        yield f"*Tools used: {_plain(', '.join(tools))}*"
    if turn.answer and turn.answer.strip():
        yield from (["*Answer:*"] if turn.reasoning and not tools else [])
        yield _quoted(turn.answer)
    if turn.state == "failed":
        yield from ("*Failed:*", _quoted(turn.error or ""))
    elif turn.state in _STATUS:
        yield f"*{_STATUS[turn.state]}.*"


def as_markdown(chat: ChatPage, log: Sequence[LogEntry]) -> str:
    tools: dict[str, list[str]] = {}
    for entry in log:
        if entry.kind == "tool":
            tools.setdefault(entry.turn_id, []).append(entry.name)
    blocks = [f"# {_plain(chat.title or 'Conversation')}"]
    for turn in chat.turns:
        blocks.extend(_turn(turn, tools.get(turn.id, ())))
    return "\n\n".join(blocks) + "\n"


def as_json(chat: ChatPage, log: Sequence[LogEntry]) -> str:
    shown = ("id", "tenant", "agent", "owner", "title", "data_subject", "created_at", "pins", "turns")
    document = {field: getattr(chat, field) for field in shown} | {"log": log}
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"
