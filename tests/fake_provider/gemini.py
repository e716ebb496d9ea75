"""Google's Gemini API."""

import json

from tests.fake_provider.reply import OUTPUT_TOKENS

NAMES_EVENTS = False
_FINISHES = {None: "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY", "error": "OTHER"}
_ERRORS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def _said_by(role, parts):
    for part in parts:
        if call := part.get("functionCall"):
            yield "call", call["name"]
        elif result := part.get("functionResponse"):
            values = list(result["response"].values())
            yield "tool", values[0] if [type(value) for value in values] == [str] else json.dumps(result["response"])
            yield from _said_by(role, result.get("parts", ()))
        elif data := part.get("inlineData") or part.get("inline_data"):
            yield "image", data["data"].replace("-", "+").replace("_", "/")
        elif "text" in part and not part.get("thought"):
            yield role, part["text"]


def messages(body):
    yield from _said_by("system", body.get("systemInstruction", {}).get("parts", ()))
    for content in body["contents"]:
        yield from _said_by(content["role"].replace("model", "assistant"), content["parts"])


def _response(reply, request, parts, last):
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
    response = {"candidates": [candidate], "modelVersion": request.model, "responseId": f"resp{reply.tag}"}
    if last:
        candidate["finishReason"] = _FINISHES[reply.finish]
        response["usageMetadata"] = {
            "promptTokenCount": reply.input_tokens,
            "cachedContentTokenCount": reply.cache_read,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": reply.input_tokens + OUTPUT_TOKENS,
        }
    return response


def _thoughts(reply):
    return [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []


def _calls(reply):
    return [{"functionCall": {"id": id_, "name": name, "args": args}} for id_, name, args in reply.identified_calls]


def whole(reply, request):
    text = [{"text": reply.whole_text}] if reply.chunks else []
    return _response(reply, request, _thoughts(reply) + text + _calls(reply), True)


def events(reply, request):
    said = _thoughts(reply) + [{"text": piece} for piece in reply.chunks]
    start = [_response(reply, request, [part], False) for part in said]
    return start, [_response(reply, request, _calls(reply) or [{"text": ""}], True)]


def error(status, message):
    return {"error": {"code": status, "message": message, "status": _ERRORS.get(status, "INTERNAL")}}


def too_long(tokens, limit):
    return error(400, f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit}).")
