"""A stdio MCP server with one tool. It uses no library, so that it starts in a moment."""

import json
import sys

TOOL = {"name": "stock", "inputSchema": {"type": "object", "properties": {"item": {"type": "string"}}}}

for line in sys.stdin:
    request = json.loads(line)
    match request.get("method"):
        case "initialize":
            version, about = request["params"]["protocolVersion"], {"name": "shop", "version": "1"}
            reply = {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}}
        case "tools/list":
            reply = {"result": {"tools": [TOOL]}}
        case "tools/call":
            item = request["params"]["arguments"]["item"]
            with open(sys.argv[1], "a") as calls:
                print(item, file=calls)
            reply = {"result": {"content": [{"type": "text", "text": f"7 {item} left"}]}}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
