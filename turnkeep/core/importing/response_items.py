"""openai-agents' items that are not messages. They are those of OpenAI's Responses API."""

from turnkeep.core.importing.documents import Fields, fields, listed, shown, text
from turnkeep.core.importing.role_messages import result_pieces
from turnkeep.core.importing.transcript import Transcript, decoded_file
from turnkeep.core.refusals import Invalid

_BOOKKEEPING = ("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "compaction")
_RUN_BY_THE_PROVIDER = ("web_search_call", "file_search_call", "code_interpreter_call", "mcp_call")


def read(transcript: Transcript, item: Fields) -> None:
    kind, call_id = text(item["type"], "the type").strip().lower(), item.get("callid") or item.get("id")
    if kind == "reasoning":
        for thought in listed(item.get("summary") or item.get("content"), "reasoning"):
            transcript.think(fields(thought, "reasoning").get("text"))
    elif kind == "image_generation_call":
        if "result" in item:
            transcript.say(decoded_file(item["result"], f"image/{item.get('outputformat', 'png')}"))
    elif kind.endswith("_call"):
        name = item.get("name", kind.removesuffix("_call"))
        given = {field: item[field] for field in ("input", "action", "operation", "queries", "code") if field in item}
        transcript.call(call_id, name, item.get("arguments", given))
        if kind in _RUN_BY_THE_PROVIDER:
            outcome = next((item[field] for field in ("error", "output", "outputs", "results") if field in item), None)
            transcript.result(call_id or name, result_pieces(outcome or item.get("status")), failed="error" in item)
    elif kind.endswith("_output"):
        transcript.result(call_id, result_pieces(item.get("output", item.get("tools"))))
    elif kind not in _BOOKKEEPING:
        raise Invalid(f"The record has no role, and its type {shown(kind)} is not known. Give it a role, or remove it.")
