"""The earlier turns and the new message as Chat Completions messages."""

import base64
from typing import Any

from turnkeep.agents.files import as_inline_text, data_url
from turnkeep.agents.run import Run
from turnkeep.agents.transcript import messages_of
from turnkeep.core.parts import File

_AUDIO = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3"}


def _content(file: File) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(file)}}
    if kind := _AUDIO.get(file.media_type):
        return {"type": "input_audio", "input_audio": {"data": base64.b64encode(file.data).decode(), "format": kind}}
    if text := as_inline_text(file):
        return {"type": "text", "text": text}
    return {"type": "file", "file": {"file_data": data_url(file), "filename": file.name or "file"}}


def conversation(run: Run) -> list[dict[str, Any]]:
    """With no tool calls: the request offers no tools, and many servers then refuse them."""
    messages: list[dict[str, Any]] = []
    for text, files, pair in messages_of(run):
        content = [{"type": "text", "text": text}, *map(_content, files)] if files else text
        messages.append({"role": "user", "content": content})
        if pair:
            messages.append({"role": "assistant", "content": pair.answer})
    return messages
