"""A chat as Markdown or JSON."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from turnkeep.core.parts import Part, SourcePart, ToolCallPart, files_in
from turnkeep.core.quoting import quoted
from turnkeep.core.remarks import CUT_SHORT
from turnkeep.core.views import ChatPage, LogEntry, TurnResult

_PUNCTUATION = re.compile(r"([\\`*_\[\]<>#!|&~])")
_STATUS = {"cancelled": "Stopped", "running": "Still running", "queued": "Queued", "waiting": "Waiting"}


def _plain(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\1", text)


def _files(parts: Sequence[Part]) -> Iterator[str]:
    for file in files_in(parts):
        yield f"*File: {_plain(file.name or 'no name')} ({_plain(file.media_type)}, {file.size:,} bytes), ID {file.id}*"


def _turn(turn: TurnResult, tools: Sequence[str]) -> Iterator[str]:
    yield f"## {_plain(turn.sender)} · {turn.created_at:%Y-%m-%d %H:%M} UTC" + (" · retry" if turn.retry_of else "")
    if turn.corrupt:
        yield "*This turn is corrupt in storage and cannot be shown.*"
        return
    if turn.message and turn.message.strip():
        yield quoted(turn.message)
    yield from _files(turn.message_parts)
    yield f"## {_plain(turn.agent)}"
    if turn.reasoning:
        yield from ("*Reasoning:*", quoted(turn.reasoning))
    if tools := tools or [part.name for part in turn.parts if isinstance(part, ToolCallPart)]:  # a fork has no log
        yield f"*Tools used: {_plain(', '.join(tools))}*"
    if turn.answer and turn.answer.strip():
        yield from (["*Answer:*"] if turn.reasoning and not tools else [])
        yield quoted(turn.answer)
    yield from _files(turn.parts)
    if sources := [part for part in turn.parts if isinstance(part, SourcePart)]:
        named = (" ".join(f"{source.title or ''} {source.url or ''}".split()) for source in sources)
        yield from ("*Sources:*", "\n".join(f"- {_plain(name)}" for name in dict.fromkeys(named)))
    if turn.state == "failed":
        # Markdown is made to be passed on, so it leaves out `error_detail`, which may hold secrets.
        yield f"*Failed (`{turn.error_code}`):*" if turn.error_code else "*Failed:*"
        yield quoted(turn.error or "")
    elif turn.finish in CUT_SHORT:
        yield f"*{CUT_SHORT[turn.finish]}*"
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
