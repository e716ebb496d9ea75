"""OpenAI's Responses API."""

import json

from tests.fake_provider.content import said_by
from tests.fake_provider.reply import OUTPUT_TOKENS

NAMES_EVENTS = False
_ENDINGS = {
    None: {"status": "completed"},
    "length": {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
    "content_filter": {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
    "error": {"status": "failed", "error": {"code": "server_error", "message": "The model failed."}},
}


def messages(body):
    if body.get("instructions"):
        yield "system", body["instructions"]
    for item in [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]:
        if item.get("type") == "function_call_output":
            yield from said_by("tool", item["output"])
        elif item.get("type") == "function_call":
            yield "call", item["name"]
        elif "role" in item:
            yield from said_by(item["role"], item.get("content"))


def _output(reply):
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        yield {"type": "reasoning", "id": f"rs{reply.tag}", "summary": summary}
    if reply.chunks:
        content = [{"type": "output_text", "text": reply.whole_text, "annotations": []}]
        status = "incomplete" if reply.finish else "completed"
        yield {"type": "message", "id": f"msg{reply.tag}", "role": "assistant", "status": status, "content": content}
    for call_id, name, arguments in reply.identified_calls:
        ids = {"id": call_id.replace("call", "fc", 1), "call_id": call_id}
        yield {"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)}


def _blank(reply, request):
    return {"id": f"resp{reply.tag}", "object": "response", "created_at": 1, "model": request.model, "output": []}


def whole(reply, request):
    usage = {
        "input_tokens": reply.input_tokens,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": reply.cache_read, "cache_write_tokens": reply.cache_write},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return _blank(reply, request) | _ENDINGS[reply.finish] | {"output": list(_output(reply)), "usage": usage}


def events(reply, request):
    response, sent = whole(reply, request), []

    def emit(kind, index, **fields):
        sent.append({"type": f"response.{kind}", "sequence_number": len(sent), "output_index": index, **fields})

    streamed = {
        "reasoning": ({"summary": []}, "reasoning_summary_text.delta", [reply.reasoning]),
        "message": ({"content": []}, "output_text.delta", reply.chunks),
    }
    emit("created", 0, response=_blank(reply, request) | {"status": "in_progress"})
    said = len(sent)
    for index, item in enumerate(response["output"]):
        blank, delta, pieces = streamed.get(item["type"], ({}, "", ()))
        emit("output_item.added", index, item=item | blank)
        for piece in pieces:
            emit(delta, index, item_id=item["id"], delta=piece, content_index=0, summary_index=0, logprobs=[])
            said = len(sent)
        emit("output_item.done", index, item=item)
    emit(response["status"], len(response["output"]), response=response)
    return sent[:said], sent[said:]


def error(status, message):
    return {"error": {"message": message}}


def too_long(tokens, limit):
    message = "Your input exceeds the context window of this model. Please adjust your input and try again."
    details = {"type": "invalid_request_error", "param": "input", "code": "context_length_exceeded"}
    return {"error": {"message": message, **details}}
