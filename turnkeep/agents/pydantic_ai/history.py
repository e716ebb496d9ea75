"""Pydantic AI's messages as parts, and back.

A part's `opaque` holds the SDK's own part but for its content, and on the first part of each message that message's
own fields. So the next turn is given the very messages that the agent would have kept alone.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace
from pydantic import ValidationError
from pydantic_ai import messages as sdk
from pydantic_ai.messages import BinaryContent, ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse

from turnkeep.agents.calls import CallIds
from turnkeep.agents.files import Files
from turnkeep.agents.inputs import as_text
from turnkeep.agents.run import Run
from turnkeep.agents.transcript import Message, messages_of, written_by
from turnkeep.core.carrying import Pair, rounds
from turnkeep.core.parts import (
    File,
    FilePart,
    HiddenPart,
    ReasoningPart,
    SourcePart,
    StoredPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)

_SDK = "pydantic_ai"
_UNSENT = {"timestamp", "request_timestamp", "duration", "run_id", "conversation_id", "instructions", "failed_attempts"}
"""No request depends on these."""


def _content(file: File | str) -> BinaryContent | str:
    return (
        file
        if isinstance(file, str)
        else BinaryContent.narrow_type(BinaryContent(file.data, media_type=file.media_type))
    )


def _prompt(message: Message) -> str | list[Any]:
    return [message.text, *map(_content, message.files)] if message.files else message.text


def conversation(run: Run) -> tuple[list[ModelMessage], str | list[Any]]:
    """The history and the prompt."""
    *earlier, latest = messages_of(run)
    history: list[ModelMessage] = []
    for message in earlier:
        assert message.answer
        prompt = sdk.UserPromptPart(_prompt(message))
        answer = _own_messages(message.answer, run.files) or _foreign_messages(message.answer, run.files)
        if isinstance(opening := answer[0], ModelRequest):  # what capabilities added to the prompt
            opening.parts = [prompt, *opening.parts]
        history += answer if isinstance(opening, ModelRequest) else [ModelRequest([prompt]), *answer]
    return history, _prompt(latest)


def _with_files(value: Any, part: ToolResultPart, files: Files) -> Any:
    found = [_content(files.get(file)) for file in part.files]
    return [*([value] if value else []), *found] if found else value


def _foreign_messages(pair: Pair, files: Files) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    for text, calls, results in rounds(pair):
        asked = [sdk.ToolCallPart(call.name, call.arguments, call.call_id) for call in calls]
        messages.append(ModelResponse([*([sdk.TextPart(text)] if text else []), *asked]))
        if returned := [sdk.ToolReturnPart(r.name, _with_files(r.result, r, files), r.call_id) for r in results]:
            messages.append(ModelRequest(returned))
    return messages


def _own_messages(pair: Pair, files: Files) -> list[ModelMessage] | None:
    if not written_by(_SDK, pair):
        return None
    dumped: list[dict[str, Any]] = []
    for part in pair.parts:
        if part.opaque:
            if "message" in part.opaque:
                dumped.append(part.opaque["message"] | {"parts": []})
            dumped[-1]["parts"].append(_own_part(part, part.opaque, files))
    with suppress(ValidationError):  # a later release of the SDK may not read all that an earlier one wrote
        return ModelMessagesTypeAdapter.validate_python(dumped)
    return None


def _own_part(part: StoredPart, opaque: dict[str, Any], files: Files) -> Any:
    own: dict[str, Any] = opaque["part"]
    match part:
        case TextPart(text) | ReasoningPart(text):
            return own | {"content": text}
        case ToolCallPart(arguments=arguments):
            return own | {"args": json.loads(arguments) if opaque.get("is_object") else arguments}
        case ToolResultPart(result=result):
            value = opaque.get("value", result)
            is_alone = not value and len(part.files) == 1
            content = _with_files(value, part, files)
            return own | {"content": content[0] if is_alone else content}
        case FilePart():
            content = _content(files.get(part))
            return {"part_kind": "text", "content": content} if isinstance(content, str) else own | {"content": content}
    return own


def _is_rejected(following: ModelMessage | None) -> bool:
    return following is not None and any(part.part_kind == "retry-feedback" for part in following.parts)


def parts_of(
    messages: Sequence[ModelMessage], files: Files, output_tools: set[str], shown: str | None
) -> list[StoredPart]:
    """The parts of a run's new messages. `shown` is what readers get in place of the last reply's text, if not that."""
    parts: list[StoredPart] = []
    ids, last_reply = CallIds(), max(at for at, each in enumerate(messages) if isinstance(each, ModelResponse))
    for at, message in enumerate(messages):
        following = messages[at + 1] if at + 1 < len(messages) else None
        is_seen = not _is_rejected(following) and not (at == last_reply and shown is not None)
        [dumped] = json.loads(as_text(ModelMessagesTypeAdapter.dump_python([message], mode="json", fallback=str)))
        if usage := dumped.get("usage"):  # most of its counts are 0, which is their default
            dumped["usage"] = {name: value for name, value in usage.items() if value or name == "cost"}
        header = {"message": _lean(dumped, "parts")}
        for own, fields in zip(message.parts, dumped["parts"], strict=True):
            if at == 0 and isinstance(own, sdk.UserPromptPart | sdk.SystemPromptPart):
                continue
            is_hidden = getattr(own, "tool_name", None) in output_tools or (
                isinstance(own, sdk.TextPart) and not is_seen
            )
            is_hidden |= isinstance(own, sdk.ThinkingPart) and _is_rejected(following)
            part = HiddenPart(opaque={"part": _lean(fields)}) if is_hidden else _part(own, fields, files, ids)
            parts += replace(part, opaque={"sdk": _SDK, **header, **(part.opaque or {})}), *_sources(own, is_hidden)
            header = {}
    return [*parts, TextPart(shown)] if shown else parts


def _lean(fields: dict[str, Any], *moved: str) -> dict[str, Any]:
    unneeded = _UNSENT.union(moved)
    return {
        name: value
        for name, value in fields.items()
        if name not in unneeded and (value is not None or name == "content")
    }


def _part(own: Any, fields: dict[str, Any], files: Files, ids: CallIds) -> StoredPart:
    rest = {"part": _lean(fields, "content", "args")}
    match own:
        case sdk.TextPart():
            return TextPart(fields["content"], opaque=rest)
        case sdk.ThinkingPart():
            return ReasoningPart(fields["content"], opaque=rest)
        case sdk.ToolCallPart():
            is_object = {} if isinstance(own.args, str) else {"is_object": True}
            arguments = as_text(fields["args"] if own.args is not None else {})
            return ToolCallPart(ids.new(own.tool_call_id), own.tool_name, arguments, opaque=rest | is_object)
        case sdk.ToolReturnPart():
            return _result(own, fields, files, ids.latest(own.tool_call_id), rest)
        case sdk.FilePart() if kept := files.keep(own.content.data, own.content.media_type):
            return replace(kept, opaque=rest)
    return HiddenPart(opaque={"part": _lean(fields)})


def kept_files(own: sdk.ToolReturnPart, files: Files) -> tuple[FilePart, ...]:
    kept = (files.keep(each.data, each.media_type) for each in own.files if isinstance(each, BinaryContent))
    return tuple(filter(None, kept))


def _result(own: sdk.ToolReturnPart, fields: dict[str, Any], files: Files, call_id: str, rest: Any) -> ToolResultPart:
    value = fields["content"]
    if any(isinstance(each, BinaryContent) for each in own.files):
        items = value if isinstance(value, list) else [value]
        others = [each for each in items if not (isinstance(each, dict) and each.get("kind") == "binary")]
        value = others[0] if len(others) == 1 else others or ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    opaque = rest if isinstance(value, str) else rest | {"value": value}
    failed = own.outcome not in ("success", "denied")
    return ToolResultPart(call_id, own.tool_name, text, failed, kept_files(own, files), opaque=opaque)


def _sources(own: Any, is_hidden: bool) -> Iterator[SourcePart]:
    for citation in () if is_hidden else getattr(own, "citations", None) or ():
        for source in citation.sources:
            yield SourcePart(getattr(source, "url", None), source.title)
