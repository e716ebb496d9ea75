"""Anthropic's Messages API."""

import json

from tests.fake_provider.content import said_by, text_in
from tests.fake_provider.reply import INPUT_TOKENS, OUTPUT_TOKENS

NAMES_EVENTS = True
_STOPS = {"length": "max_tokens", "content_filter": "refusal"}
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


def messages(body):
    if body.get("system"):
        yield "system", text_in(body["system"])
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                yield "call", block["name"]
            elif block["type"] == "tool_result":
                yield from said_by("tool", block.get("content"))
            elif block["type"] in ("text", "image"):
                yield from said_by(message["role"], [block])


def _blocks(reply):
    """Each block: whole, as it opens in a stream, and its deltas."""
    if reply.reasoning:
        deltas = [
            {"type": "thinking_delta", "thinking": reply.reasoning},
            {"type": "signature_delta", "signature": "signed"},
        ]
        block = {"type": "thinking", "thinking": reply.reasoning, "signature": "signed"}
        yield block, {"thinking": "", "signature": ""}, deltas
    if reply.chunks:
        deltas = [{"type": "text_delta", "text": piece} for piece in reply.chunks]
        yield {"type": "text", "text": reply.whole_text}, {"text": ""}, deltas
    for call_id, name, arguments in reply.identified_calls:
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]
        yield {"type": "tool_use", "id": call_id, "name": name, "input": arguments}, {"input": {}}, deltas


def whole(reply, request):
    if reply.finish == "error":
        return error(529, "Overloaded")
    return _message(reply, request)


def _message(reply, request):
    return {
        "id": f"msg{reply.tag}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [block for block, _, _ in _blocks(reply)],
        "stop_reason": _STOPS.get(reply.finish, "tool_use" if reply.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "cache_read_input_tokens": reply.cache_read,
            "cache_creation_input_tokens": reply.cache_write,
        },
    }


def events(reply, request):
    message = _message(reply, request)
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    sent, said = [{"type": "message_start", "message": message | opening}], 1
    for index, (block, blank, deltas) in enumerate(_blocks(reply)):
        sent.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        sent += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        said = said if block["type"] == "tool_use" else len(sent)
        sent.append({"type": "content_block_stop", "index": index})
    if reply.finish == "error":
        return sent[:said], [error(529, "Overloaded")]
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    sent += [{"type": "message_delta", "delta": stop, "usage": message["usage"]}, {"type": "message_stop"}]
    return sent[:said], sent[said:]


def error(status, message):
    return {"type": "error", "error": {"type": _ERRORS.get(status, "api_error"), "message": message}}


def too_long(tokens, limit):
    return error(400, f"prompt is too long: {tokens} tokens > {limit} maximum")
