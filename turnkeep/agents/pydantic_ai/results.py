"""How a tool call ended, as the journal keeps it: a JSON object whose `kind` says which of the SDK's endings it was."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, ToolReturn
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ToolReturnPart, UserPromptPart
from pydantic_core import PydanticCustomError, PydanticSerializationError

from turnkeep.agents.calls import ToolOutcome
from turnkeep.agents.failures import describe
from turnkeep.agents.inputs import as_data, as_json, as_text
from turnkeep.core.limits import TOOL_RESULT_BYTES
from turnkeep.core.text import cut

Record = dict[str, Any]


def _dump_part(part: ToolReturnPart | UserPromptPart) -> Any:
    """Pictures and other files keep their form only as the content of a message's part."""
    return ModelMessagesTypeAdapter.dump_python([ModelRequest([part])], mode="json", fallback=str)[0]["parts"][0]


def _load_content(part_kind: str, content: Any) -> Any:
    part = {"part_kind": part_kind, "tool_name": "", "tool_call_id": "", "content": content}
    [message] = ModelMessagesTypeAdapter.validate_json(json.dumps([{"kind": "request", "parts": [part]}]))
    return message.parts[0].content  # type: ignore[union-attr]


def as_part(result: Any) -> ToolReturnPart:
    return ToolReturnPart("", result.return_value if isinstance(result, ToolReturn) else result, "")


def of_result(result: Any) -> tuple[Record, str, bool]:
    """The record, the text for the log, and whether the model can be given the result itself."""
    part = as_part(result)
    value, files = part.content, part.files
    try:
        whole = part.model_response_str()
    except PydanticSerializationError:  # half a surrogate pair, which no request could hold either
        whole = ""
        shown = cut(as_json(value), TOOL_RESULT_BYTES)
    else:
        shown = cut(as_text(whole), TOOL_RESULT_BYTES)
    is_intact = shown == whole
    if not is_intact:
        part = ToolReturnPart("", [shown, *files] if files else shown, "")
    kept = part.content if isinstance(part.content, str) else _dump_part(part)["content"]
    logged = " ".join([shown, *(f"[{file.media_type}]" for file in files)]).strip() if files else shown
    if not isinstance(result, ToolReturn):
        return {"kind": "tool_content_result", "result": kept}, logged, is_intact
    more = {"metadata": as_data(result.metadata), "tools": getattr(result, "tools", None)}
    more["content"] = result.content and _dump_part(UserPromptPart(result.content))["content"]
    return {"kind": "tool_return", "result": {"kind": "tool-return", "return_value": kept, **more}}, logged, is_intact


def of_error(error: Exception) -> tuple[Record, str]:
    if isinstance(error, ApprovalRequired):
        return {"kind": "approval_required", "metadata": as_data(error.metadata)}, "[waits for approval]"
    if isinstance(error, CallDeferred):
        record = {"metadata": as_data(error.metadata), "call_kind": getattr(error, "kind", "external")}
        return {"kind": "call_deferred", **record}, "[waits for its result]"
    if isinstance(error, ModelRetry | ToolFailed):
        kind = "model_retry" if isinstance(error, ModelRetry) else "tool_failed"
        return {"kind": kind, "message": error.message}, error.message
    if isinstance(error, ValidationError):
        errors = as_data(error.errors(include_url=False, include_context=False))
        return {"kind": "validation_error", "title": error.title, "errors": errors}, str(error)
    kind_of_error = [type(error).__module__, type(error).__name__]
    return {"kind": "error", "class": kind_of_error, "message": str(error)}, describe(error)


def outcome(record: Record, logged: str, enqueued: Sequence[tuple[list[ModelMessage], str]]) -> ToolOutcome:
    if enqueued:
        dump = ModelMessagesTypeAdapter.dump_python
        record = record | {"enqueued": [(dump(messages, mode="json"), priority) for messages, priority in enqueued]}
    failed = record["kind"] in ("model_retry", "tool_failed", "validation_error", "error")
    return ToolOutcome(as_text(record).encode(), logged, failed, record["kind"] == "approval_required")


def enqueued_in(record: Record) -> list[tuple[list[ModelMessage], Any]]:
    load = ModelMessagesTypeAdapter.validate_json
    return [(load(json.dumps(messages)), priority) for messages, priority in record.get("enqueued", ())]


def replay(record: Record) -> Any:
    """Return what the call returned, or raise what it raised."""
    match record:
        case {"kind": "approval_required"}:
            raise ApprovalRequired(record.get("metadata"))
        case {"kind": "call_deferred", "call_kind": "question"}:
            raise CallDeferred(record.get("metadata"), kind="question")
        case {"kind": "call_deferred"}:
            raise CallDeferred(record.get("metadata"))
        case {"kind": "model_retry", "message": message}:
            raise ModelRetry(message)
        case {"kind": "tool_failed", "message": message}:
            raise ToolFailed(message)
        case {"kind": "validation_error", "title": title, "errors": errors}:
            raise ValidationError.from_exception_data(title, list(map(_validation_detail, errors)))
        case {"kind": "error", "class": [module, name], "message": message}:
            raise _error_like(module, name, message)
        case {"kind": kind, "result": {"kind": "tool-return"}} if kind != "tool_content_result":
            return _tool_return(record["result"])
    result = record["result"]
    return result if isinstance(result, str) else _load_content("tool-return", result)


def _tool_return(fields: Record) -> ToolReturn[Any]:
    more = {name: fields[name] for name in ("metadata", "tools") if fields.get(name) is not None}
    content = fields.get("content") and _load_content("user-prompt", fields["content"])
    return ToolReturn(_load_content("tool-return", fields["return_value"]), content=content, **more)


def _validation_detail(error: Record) -> Any:
    kind = PydanticCustomError(error["type"], "{message}", {"message": error["msg"]})
    return {"type": kind, "loc": tuple(error["loc"]), "input": error.get("input")}


def _error_like(module: str, name: str, message: str) -> Exception:
    """A hook may have recovered from the error, and must meet it again. Its class and text are all that is kept."""
    kind = getattr(sys.modules.get(module), name, None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        with suppress(TypeError):
            return kind.__new__(kind, message)
    return RuntimeError(message)
