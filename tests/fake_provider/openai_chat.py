"""OpenAI's Chat Completions. Each format has `messages`, `whole`, `events`, `error` and `too_long`."""

import json

from tests.fake_provider.content import said_by
from tests.fake_provider.reply import OUTPUT_TOKENS

NAMES_EVENTS = False


def messages(body):
    for message in body["messages"]:
        if message.get("content") or not message.get("tool_calls"):
            yield from said_by(message["role"], message.get("content"))
        yield from (("call", call["function"]["name"]) for call in message.get("tool_calls") or ())


def _usage(reply):
    usage = {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
    }
    if reply.cache_read or reply.cache_write:
        usage["prompt_tokens_details"] = {"cached_tokens": reply.cache_read, "cache_write_tokens": reply.cache_write}
    return usage


def _finish(reply):
    return reply.finish or ("tool_calls" if reply.calls else "stop")


def _calls(reply):
    return [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for call_id, name, arguments in reply.identified_calls
    ]


def _parts(reply):
    thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": reply.reasoning}]}]
    return (thinking if reply.reasoning else []) + [{"type": "text", "text": piece} for piece in reply.chunks]


def whole(reply, request):
    message = {"role": "assistant", "content": reply.whole_text if reply.chunks else None}
    if reply.as_parts:
        message["content"] = _parts(reply)
    elif reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = _calls(reply)
    head = {"id": "c", "object": "chat.completion", "created": 1, "model": request.model}
    choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
    return head | {"choices": [choice], "usage": _usage(reply)}


def events(reply, request):
    """Those up to the last piece of text, and the rest."""

    def chunk(delta=None, finish=None, **more):
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": request.model}
        return head | {"choices": choices} | more

    if reply.as_parts:
        start = [chunk({"content": [part]}) for part in _parts(reply)]
    else:
        start = [chunk({"role": "assistant", "reasoning_content": reply.reasoning})] if reply.reasoning else []
        start += [chunk({"content": piece}) for piece in reply.chunks]
    end = [chunk({"tool_calls": [{"index": index, **call}]}) for index, call in enumerate(_calls(reply))]
    end.append(chunk({}, _finish(reply)))
    if request.body.get("stream_options", {}).get("include_usage"):
        end.append(chunk(usage=_usage(reply)))
    return start, end


def error(status, message):
    return {"error": {"message": message}}


def too_long(tokens, limit):
    message = (
        f"This model's maximum context length is {limit} tokens. However, your messages resulted in {tokens} tokens. "
        "Please reduce the length of the messages."
    )
    details = {"type": "invalid_request_error", "param": "messages", "code": "context_length_exceeded"}
    return {"error": {"message": message, **details}}
