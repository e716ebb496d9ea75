"""Pydantic AI's messages, as `all_messages_json()` writes them."""

from typing import Any

from turnkeep.core.importing.documents import Fields, as_text, fields, listed, shown, text
from turnkeep.core.importing.times import TimeReader
from turnkeep.core.importing.transcript import Piece, Transcript, decoded_file, file_at
from turnkeep.core.parts import SourcePart, TextPart, ToolCallPart, ToolResultPart
from turnkeep.core.refusals import Invalid

_OUTPUT_TAKEN = "Final result processed."
_FILES = ("binary", "image-url", "audio-url", "video-url", "document-url", "uploaded-file")


def read(transcript: Transcript, message: Fields, place: str, times: TimeReader) -> None:
    """Kinds of part that are not named here are instructions or the SDK's own bookkeeping."""
    parts = [fields(part, "a part") for part in listed(message["parts"], "the parts")]
    if not all("partkind" in part for part in parts):
        raise Invalid("A part has no 'part_kind'. Give messages as Pydantic AI's all_messages_json() writes them.")
    if message["kind"] == "response":
        for part in parts:
            _from_model(transcript, part)
        reason = message.get("finishreason")
        transcript.latest.finish = reason if reason in ("length", "content_filter") else None
        return
    prompts = [part for part in parts if part["partkind"] in ("user-prompt", "speech")]
    returns = [part for part in parts if part["partkind"] in ("tool-return", "retry-prompt") and "toolname" in part]
    pieces = [piece for prompt in prompts for piece in _prompt(prompt)]
    # What a tool adds for the model to look at comes as a prompt, in the run that called the tool.
    is_from_tool = bool(returns and transcript.run and transcript.run == message.get("runid"))
    for part in returns:
        _take_result(transcript, part, pieces if is_from_tool and part is returns[-1] else [])
    if any(part["partkind"] in ("retry-feedback", "retry-prompt") and "toolname" not in part for part in parts):
        _drop_rejected_reply(transcript)
    if prompts and not is_from_tool:
        transcript.begin_record(place, times.of(prompts[0]) or times.of(message))
        transcript.ask(pieces)
    transcript.run = message.get("runid")


def _prompt(part: Fields) -> list[Piece]:
    if part["partkind"] == "speech":
        return [text(part.get("transcript", ""), "a transcript")]
    content = part.get("content")
    return list(map(_piece, content if isinstance(content, list) else [content]))


def _piece(content: Any) -> Piece:
    if not isinstance(content, dict):
        return text(content, "the content")
    found = fields(content, "content")
    if (kind := found.get("kind")) == "binary":
        return decoded_file(found.get("data"), found.get("mediatype"))
    if kind in _FILES:
        return file_at(found.get("url") or found.get("fileid"))
    if kind in ("text-content", "structured-content", "cache-point"):
        return as_text(found.get("content") or found.get("value", ""))
    raise Invalid(f"Content of the kind {shown(kind)} cannot be imported. Make it text, or remove it.")


def _from_model(transcript: Transcript, part: Fields) -> None:
    match part["partkind"]:
        case "text" | "file":
            transcript.say(_piece(part.get("content")))
            for citation in listed(part.get("citations"), "citations"):
                for each in listed(fields(citation, "a citation").get("sources"), "sources"):
                    source = fields(each, "a source")
                    transcript.cite(source.get("url"), source.get("title"))
        case "speech":
            transcript.say(text(part.get("transcript", ""), "a transcript"))
        case "thinking":
            transcript.think(part.get("content"))
        case "tool-call" | "builtin-tool-call":
            transcript.call(part.get("toolcallid"), part.get("toolname"), part.get("args"))
        case "builtin-tool-return":
            _take_result(transcript, part, [])


def _take_result(transcript: Transcript, part: Fields, more: list[Piece]) -> None:
    content = part.get("content", "")
    values = content if isinstance(content, list) else [content]
    has_files = any(isinstance(each, dict) and each.get("kind") in _FILES for each in values)
    pieces = [
        _piece(each) if isinstance(each, dict) and each.get("kind") in _FILES else as_text(each)
        for each in (values if has_files else [content])
    ]
    failed = part["partkind"] == "retry-prompt" or part.get("outcome", "success") not in ("success", "denied")
    transcript.result(part.get("toolcallid") or part.get("toolname"), [*pieces, *more], failed=failed)
    if content == _OUTPUT_TAKEN:
        _take_output(transcript)


def _take_output(transcript: Transcript) -> None:
    """A structured output is written as a call of a tool that does not exist. It is the answer."""
    parts = transcript.latest.parts
    if isinstance(taken := parts[-1] if parts else None, ToolResultPart):
        for at in reversed(range(len(parts))):
            if isinstance(call := parts[at], ToolCallPart) and call.call_id == taken.call_id:
                del parts[-1], parts[at]
                transcript.say(call.arguments)
                return


def _drop_rejected_reply(transcript: Transcript) -> None:
    parts = transcript.latest.parts
    while parts and isinstance(parts[-1], TextPart | SourcePart):
        parts.pop()
