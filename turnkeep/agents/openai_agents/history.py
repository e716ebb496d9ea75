"""openai-agents' input items as parts, and back.

A part's `opaque` holds the SDK's own item but for its content, so the next turn is given the very items that
`to_input_list()` would have given the agent alone.
"""

import base64
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from turnkeep.agents.files import Files, as_inline_text, data_url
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

_SDK = "openai_agents"

Item = dict[str, Any]


def _content(file: File | str) -> Item:
    if isinstance(file, str):
        return {"type": "input_text", "text": file}
    if file.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}
    if text := as_inline_text(file):
        return {"type": "input_text", "text": text}
    return {"type": "input_file", "file_data": data_url(file), "filename": file.name or "file"}


def _user_item(message: Message) -> Item:
    content = [_content(message.text), *map(_content, message.files)] if message.files else message.text
    return {"content": content, "role": "user"}


def conversation(run: Run) -> str | list[Any]:
    """A first message is plain text, as it would be alone."""
    messages = messages_of(run)
    if len(messages) == 1 and not messages[0].files:
        return messages[0].text
    items = []
    for message in messages:
        items.append(_user_item(message))
        if pair := message.answer:
            items += _own_items(pair, run.files) if written_by(_SDK, pair) else _foreign_items(pair, run.files)
    return items


def _output(part: ToolResultPart, files: Files) -> str | list[Item]:
    pieces = [*([part.result] if part.result else []), *map(files.get, part.files)]
    return list(map(_content, pieces)) if part.files else part.result


def _foreign_items(pair: Pair, files: Files) -> Iterator[Item]:
    for text, calls, results in rounds(pair):
        if text:
            yield {"role": "assistant", "content": text}
        for call in calls:
            yield {"type": "function_call", "call_id": call.call_id, "name": call.name, "arguments": call.arguments}
        for result in results:
            yield {"type": "function_call_output", "call_id": result.call_id, "output": _output(result, files)}


def _own_items(pair: Pair, files: Files) -> Iterator[Item]:
    for part in (part for part in pair.parts if part.opaque):
        opaque: Any = part.opaque
        match part:
            case TextPart(text):
                yield opaque["item"] | {"content": [opaque["content"] | {"text": text}]}
            case ToolCallPart(arguments=arguments):
                yield opaque["item"] | {"arguments": arguments}
            case ToolResultPart():
                yield opaque["item"] | {"output": _own_output(part, opaque.get("value"), files)}
            case FilePart() if isinstance(file := files.get(part), File):
                yield opaque["item"] | {"result": base64.b64encode(file.data).decode()}
            case FilePart():
                yield {"role": "assistant", "content": files.get(part)}
            case _:
                yield opaque["item"]


def _own_output(part: ToolResultPart, pieces: list[Item] | None, files: Files) -> str | list[Item]:
    if pieces is None:
        return _output(part, files)
    kept, output = iter(part.files), []
    for piece in pieces:
        if (field := piece.get("kept_from")) and isinstance(file := files.get(next(kept)), File):
            output.append(
                {name: value for name, value in piece.items() if name != "kept_from"} | {field: data_url(file)}
            )
        else:
            output.append(_content(file) if field else piece)
    return output


def _without(item: Item, name: str) -> Item:
    return {key: value for key, value in item.items() if key != name}


def parts_of(items: Sequence[Any], files: Files, failed_calls: Collection[str], shown: str | None) -> list[StoredPart]:
    """The parts of a run's new items. `shown` is what readers get as the answer's end, if no message holds that."""
    items = json.loads(as_text(list(items)))
    names = {item.get("call_id"): item["name"] for item in items if item.get("type") == "function_call"}
    parts: list[StoredPart] = []
    for item in items:
        is_replaced = shown is not None and item is items[-1] and item.get("type") == "message"
        own, *more = [HiddenPart(opaque={"item": item})] if is_replaced else _parts(item, files, names, failed_calls)
        parts += replace(own, opaque={"sdk": _SDK, **(own.opaque or {})}), *more
    return [*parts, TextPart(shown)] if shown else parts


def _parts(item: Item, files: Files, names: dict[str, str], failed_calls: Collection[str]) -> Iterator[StoredPart]:
    match item:
        case {"type": "message", "role": "assistant", "content": [*pieces]}:
            if len(pieces) == 1 and "text" in pieces[0]:
                opaque = {"item": _without(item, "content"), "content": _without(pieces[0], "text")}
                yield TextPart(pieces[0]["text"], opaque=opaque)
            else:
                yield HiddenPart(opaque={"item": item})
                yield TextPart("".join(piece.get("text") or piece.get("refusal", "") for piece in pieces))
            for note in (note for piece in pieces for note in piece.get("annotations") or ()):
                yield SourcePart(note.get("url"), note.get("title") or note.get("filename"))
        case {"type": "reasoning"}:
            thoughts = item.get("summary") or item.get("content") or ()
            yield ReasoningPart("".join(piece.get("text", "") for piece in thoughts), opaque={"item": item})
        case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}:
            yield ToolCallPart(call_id, name, arguments, opaque={"item": _without(item, "arguments")})
        case {"type": "function_call_output", "call_id": call_id}:
            yield _result(item, files, names.get(call_id, ""), call_id in failed_calls)
        case {"type": "image_generation_call", "result": str(encoded)} if kept := files.keep(
            base64.b64decode(encoded), f"image/{item.get('output_format') or 'png'}"
        ):
            yield replace(kept, opaque={"item": _without(item, "result")})
        case _:
            yield HiddenPart(opaque={"item": item})


def _data_field(piece: Item) -> str:
    return "image_url" if "image_url" in piece else "file_data"


def kept_file(piece: Item, files: Files) -> FilePart | None:
    """Of a piece of a tool's output."""
    return files.keep_url(piece.get(_data_field(piece)), piece.get("filename"))


def _result(item: Item, files: Files, name: str, failed: bool) -> ToolResultPart:
    output, opaque = item["output"], {"item": _without(item, "output")}
    if not isinstance(output, list):
        return ToolResultPart(item["call_id"], name, as_text(output), failed, opaque=opaque)
    kept, pieces = [], []
    for piece in output:
        field = _data_field(piece)
        if file := kept_file(piece, files):
            kept.append(file)
        pieces.append(_without(piece, field) | {"kept_from": field} if file else piece)
    text = "\n".join(piece["text"] for piece in output if "text" in piece)
    return ToolResultPart(item["call_id"], name, text, failed, tuple(kept), opaque=opaque | {"value": pieces})
