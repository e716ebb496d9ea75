"""Messages with a role and content, as OpenAI's and Anthropic's APIs have them."""

from collections.abc import Iterator
from typing import Any

from turnkeep.core.importing.documents import Fields, as_text, fields, listed, shown, text
from turnkeep.core.importing.transcript import Piece, Transcript, decoded_file, file_at
from turnkeep.core.parts import File
from turnkeep.core.refusals import Invalid

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_CUT_SHORT: dict[str, Any] = {"length": "length", "max_tokens": "length", "content_filter": "content_filter"}


def read(transcript: Transcript, message: Fields) -> None:
    match text(message["role"], "the role").strip().lower():
        case "user" | "human":
            _from_user(transcript, message)
        case "assistant" | "ai" | "bot" | "model":
            _from_assistant(transcript, message)
        case "tool" | "function":
            transcript.result(message.get("toolcallid") or message.get("name"), result_pieces(message.get("content")))
        case "system" | "developer":
            pass  # the agent has instructions of its own, and an importer must not add to them
        case _:
            raise Invalid(f"The role {shown(message['role'])} is not known. Use user, assistant, tool or system.")


def _blocks(content: Any) -> Iterator[Fields]:
    for block in content if isinstance(content, list) else [content]:
        found = fields(block, "content") if isinstance(block, dict) else {"text": text(block, "the content")}
        yield found | {"type": text(found.get("type", "text"), "the content's type").strip().lower()}


def _from_user(transcript: Transcript, message: Fields) -> None:
    """Anthropic's API has tools' results in a user's message, and they begin no turn."""
    pieces, has_results = [], False
    for block in _blocks(message.get("content")):
        if block["type"] == "tool_result":
            _take_result(transcript, block)
            has_results = True
        else:
            pieces.append(_piece(block))
    if pieces or not has_results:
        transcript.ask(pieces)


def _take_result(transcript: Transcript, block: Fields) -> None:
    transcript.result(block.get("tooluseid"), result_pieces(block.get("content")), failed=block.get("iserror") is True)


def _from_assistant(transcript: Transcript, message: Fields) -> None:
    if others := message.keys() & {"text", "message", "parts"} if "content" not in message else None:
        raise Invalid(f"The message has {min(others)!r}, and no 'content'. Rename it.")
    transcript.think(message.get("reasoningcontent") or message.get("reasoning"))
    for block in _blocks(message.get("content", [])):
        if block["type"] in _CALLS:
            transcript.call(block.get("id"), block.get("name"), block.get("input"))
        elif block["type"].endswith("tool_result"):
            _take_result(transcript, block)
        elif block["type"] in ("thinking", "reasoning", "redacted_thinking"):
            transcript.think(block.get("thinking") or block.get("text"))
        else:
            transcript.say(_piece(block))
            _cite(transcript, block)
    transcript.say(text(message.get("refusal", ""), "the refusal"))
    _cite(transcript, message)
    calls = listed(message.get("toolcalls"), "tool_calls")
    for each in [*calls, *([message["functioncall"]] if "functioncall" in message else [])]:
        call = fields(each, "a tool call")
        named = fields(call.get("function") or call.get("custom") or each, "a tool call's function")
        transcript.call(call.get("id"), named.get("name"), named.get("arguments") or named.get("input"))
    transcript.latest.finish = _CUT_SHORT.get(str(message.get("finishreason") or message.get("stopreason")))


def _cite(transcript: Transcript, cited: Fields) -> None:
    for each in listed(cited.get("annotations") or cited.get("citations"), "citations"):
        note = {"url": each} if isinstance(each, str) else fields(each, "a citation")
        note = fields(note["urlcitation"], "a citation") if "urlcitation" in note else note
        transcript.cite(note.get("url"), note.get("title") or note.get("documenttitle") or note.get("filename"))


def result_pieces(content: Any) -> list[Piece]:
    """A tool may return any JSON. Only a list of texts, images and files is taken apart."""
    kinds = ("text", "input_text", "output_text", "image", "image_url", "input_image", "document", "input_file")
    if isinstance(content, list) and all(isinstance(each, dict) and each.get("type") in kinds for each in content):
        try:
            return list(map(_piece, _blocks(content))) or ["[]"]
        except Invalid:
            pass  # the tool's own objects, which happen to have such a type
    return [] if content is None else [as_text(content)]


def _piece(block: Fields) -> Piece:
    match block["type"]:
        case "text" | "input_text" | "output_text" | "refusal":
            return text(block.get("text", block.get("refusal")), "the content's text")
        case "image_url" | "input_image":
            image = block.get("imageurl") or block.get("fileid")
            return file_at(fields(image, "an image").get("url") if isinstance(image, dict) else image)
        case "file" | "input_file":
            file = fields(block["file"], "a file") if "file" in block else block
            if "filedata" in file:
                return decoded_file(file["filedata"], None, file.get("filename"))
            return file_at(file.get("fileurl") or file.get("fileid"))
        case "input_audio":
            audio = fields(block.get("inputaudio"), "audio")
            return decoded_file(audio.get("data"), "audio/mpeg" if audio.get("format") == "mp3" else "audio/wav")
        case "image" | "document":
            return _anthropic_file(fields(block.get("source"), "a file's source"), block.get("title"))
    raise Invalid(f"Content of the type {shown(block['type'])} cannot be imported. Make it text, or remove it.")


def _anthropic_file(source: Fields, title: Any) -> Piece:
    match source.get("type"):
        case "base64":
            return decoded_file(source.get("data"), source.get("mediatype"), title)
        case "text":
            words = text(source.get("data"), "a document's text")
            return File(words.encode(errors="replace"), "text/plain", text(title, "a title") if title else None)
        case "content":
            return "\n\n".join(text(each.get("text"), "a document's text") for each in _blocks(source.get("content")))
    return file_at(source.get("url") or source.get("fileid"))
