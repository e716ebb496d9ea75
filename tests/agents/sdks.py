"""The same agent in either SDK, on its real OpenAI model class."""

import sys
from dataclasses import dataclass
from pathlib import Path

import agents
import pydantic_ai

from tests.fake_provider import agents_model, pydantic_model

MCP_SERVER = str(Path(__file__).with_name("mcp_server.py"))


@dataclass
class Sdk:
    kind: str
    url: str
    api: str = "chat"

    def agent(self, *tools, guarded=(), model="gpt-4o", mcp=None, name="helper", **options):
        """`guarded` tools need approval. `mcp` is the file in which the MCP server notes its calls."""
        options.setdefault("instructions", "Be brief.")
        tools = [*tools, *guarded]
        if self.kind == "pydantic_ai":
            if mcp:
                from fastmcp.client.transports import StdioTransport
                from pydantic_ai.mcp import MCPToolset

                options["toolsets"] = [
                    MCPToolset(StdioTransport(sys.executable, [MCP_SERVER, str(mcp)], keep_alive=False))
                ]
            tools = [pydantic_ai.Tool(tool, requires_approval=tool in guarded) for tool in tools]
            return pydantic_ai.Agent(pydantic_model(self.url, self.api, model), name=name, tools=tools, **options)
        if mcp:
            from agents.mcp import MCPServerStdio

            options["mcp_servers"] = [MCPServerStdio({"command": sys.executable, "args": [MCP_SERVER, str(mcp)]})]
        tools = [agents.function_tool(tool, needs_approval=tool in guarded) for tool in tools]
        return agents.Agent(name, model=agents_model(self.url, self.api, model), tools=tools, **options)
