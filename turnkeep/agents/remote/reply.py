"""One reply of a Chat Completions server, as it arrives."""

import json
from typing import Any

import msgspec

from turnkeep.agents.inputs import as_text
from turnkeep.agents.providers.chat_endings import finish_of
from turnkeep.agents.providers.faults import BrokenStream, EmptyReply, ProviderError
from turnkeep.agents.providers.prices import UNMEASURED, cache_tokens, priced
from turnkeep.agents.providers.reasoning import InlineReasoning, split_reasoning
from turnkeep.agents.replies import ModelRequest
from turnkeep.core.parts import SourcePart
from turnkeep.core.text import head
from turnkeep.core.usage import Usage


class _Part(msgspec.Struct):
    text: str | None = None
    thinking: "str | list[_Part] | None" = None


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    annotations: list[dict[str, Any]] | None = None
    images: list[dict[str, Any]] | None = None


class _Choice(msgspec.Struct):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Tokens(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: dict[str, Any] | None = None
    cache_creation_input_tokens: int | None = None


class _Chunk(msgspec.Struct):
    """A piece of a stream, or a whole completion."""

    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Tokens | None = None
    citations: list[Any] | None = None
    error: Any = None


class Reply:
    def __init__(self, request: ModelRequest, model: str, url: str) -> None:
        self._request, self._model, self._url = request, model, url
        request.model = model
        self._splitter = InlineReasoning(request.say, request.think)
        self._pieces: list[str] = []
        self._reason: str | None = None
        self.usage: Usage = UNMEASURED
        self.has_ended, self.text = False, ""
        self.sources: dict[SourcePart, None] = {}
        self.images: list[str | None] = []
        """Their `data:` URLs."""

    def add(self, data: str | bytes) -> None:
        chunk = _parsed(data)
        for choice in chunk.choices or ():
            self._reason = choice.finish_reason or self._reason
            self._write(choice.delta or choice.message or _Message())
        self.sources |= {SourcePart(url): None for url in chunk.citations or () if isinstance(url, str)}
        if counted := chunk.usage:
            read, written = cache_tokens(counted.prompt_tokens_details)
            tokens = counted.prompt_tokens or 0, counted.completion_tokens or 0
            written = written or counted.cache_creation_input_tokens or 0
            self.usage = priced(chunk.model or self._model, self._url, *tokens, read, written)

    def _write(self, message: _Message) -> None:
        self._request.think(message.reasoning_content or message.reasoning or "")
        for cited in filter(None, (note.get("url_citation") for note in message.annotations or ())):
            self.sources[SourcePart(cited.get("url"), cited.get("title"))] = None
        self.images += [(image.get("image_url") or {}).get("url") for image in message.images or ()]
        content = message.content or message.refusal or ""
        for part in [_Part(content)] if isinstance(content, str) else content:
            thinking = part.thinking or ""
            self._request.think(thinking if isinstance(thinking, str) else "".join(p.text or "" for p in thinking))
            self._pieces.append(part.text or "")
            self._splitter.add(part.text or "")

    def close(self) -> None:
        """Raises unless it is whole, and is an answer."""
        if not (self.has_ended or self._reason):
            raise BrokenStream("Its stream ended before the answer did.")
        self._request.finish = finish_of(self._reason)
        self._request.has_calls = self._reason in ("tool_calls", "function_call")
        self._splitter.close()
        reasoning, text = split_reasoning("".join(self._pieces))
        if not (text.strip() or self.images):
            raise EmptyReply(f"Its reply had no text, and the finish reason {self._reason}.")
        self._request.correct(text, reasoning)
        self.text = text


def explanation(error: Any) -> str:
    for field in ("error", "message"):
        error = error.get(field, error) if isinstance(error, dict) else error
    return head(as_text(error), 500)


def _parsed(data: str | bytes) -> _Chunk:
    try:
        # The standard parser lets through half a surrogate pair, whose other half may open the next chunk.
        chunk = msgspec.convert(json.loads(data), _Chunk)
    except (ValueError, msgspec.ValidationError):
        raise EmptyReply("It sent something that is no chat completion.") from None
    if chunk.error:
        code = chunk.error.get("code") if isinstance(chunk.error, dict) else None
        why = f"Its stream reported an error. {explanation(chunk.error)}"
        raise ProviderError(why, code if isinstance(code, int) and 400 <= code < 600 else 500)
    return chunk
