"""One agent, written once, for any SDK and API.

A tool whose first parameter is `state` gets Pydantic AI's `deps`, or openai-agents' `context`, there.
"""

import inspect
from dataclasses import dataclass, field

import agents
import pydantic_ai

from tests.fake_provider import APIS, FakeProvider
from turnkeep import Remote

PYDANTIC = [f"pydantic-{api}" for api in APIS]
OPENAI_AGENTS = ["agents-chat", "agents-responses"]
SDKS = [*PYDANTIC, *OPENAI_AGENTS]
EVERY_KIND = [*SDKS, "remote-chat"]
BOTH_SDKS = ["pydantic-chat", "agents-responses"]
"""For behaviour to which the API makes no difference."""
THREE_KINDS = [*BOTH_SDKS, "remote-chat"]
CHAT_COMPLETIONS = ["pydantic-chat", "agents-chat", "remote-chat"]


@dataclass
class Kind:
    sdk: str
    api: str
    provider: FakeProvider
    model_options: dict = field(default_factory=dict)

    @classmethod
    def named(cls, name, provider):
        return cls(*name.split("-"), provider)

    @property
    def is_pydantic(self):
        return self.sdk == "pydantic"

    def other_sdk(self):
        return Kind("agents" if self.is_pydantic else "pydantic", "chat", self.provider)

    def model(self, name=None, **options):
        make = self.provider.pydantic_model if self.is_pydantic else self.provider.agents_model
        return make(self.api, name, **self.model_options | options)

    def agent(self, *tools, approval=None, name="clerk", model=None, settings=None, **options):
        """`approval` maps a tool to True, or to a policy: a function of the call's arguments."""
        approval = approval or {}
        options.setdefault("instructions", f"You are the {name}.")
        if self.sdk == "remote":
            return Remote(self.provider.url, model or "gpt-4o", name=name, **self.model_options | options)
        model = self.model(model) if model is None or isinstance(model, str) else model
        if self.is_pydantic:
            return _pydantic_agent(model, tools, approval, name=name, model_settings=settings, **options)
        tools = [_agents_tool(tool, approval) for tool in tools]
        model_settings = agents.ModelSettings(**settings or {})
        return agents.Agent(name, model=model, tools=tools, model_settings=model_settings, **options)

    async def run(self, agent, message):
        """As a tool runs an agent of its own."""
        if self.is_pydantic:
            return (await agent.run(message)).output
        return (await agents.Runner.run(agent, message)).final_output


def _pydantic_agent(model, functions, approval, **options):
    policies = {tool.__name__: policy for tool, policy in approval.items() if callable(policy)}
    tools = [
        pydantic_ai.Tool(
            _with_context(tool, pydantic_ai.RunContext, "deps"), requires_approval=approval.get(tool) is True
        )
        for tool in functions
    ]
    if not policies:
        return pydantic_ai.Agent(model, tools=tools, **options)

    def needs_approval(context, tool, arguments):
        return tool.name in policies and policies[tool.name](arguments)

    toolset = pydantic_ai.FunctionToolset(tools).approval_required(needs_approval)
    return pydantic_ai.Agent(model, toolsets=[toolset], **options)


def _agents_tool(function, approval):
    async def needs_approval(context, arguments, call_id):
        return policy(arguments)

    if isinstance(function, agents.FunctionTool):
        return function
    policy = approval.get(function, False)
    function = _with_context(function, agents.RunContextWrapper, "context")
    return agents.function_tool(function, needs_approval=needs_approval if callable(policy) else policy)


def _with_context(function, context_type, attribute):
    signature = inspect.signature(function)
    if "state" not in signature.parameters:
        return function

    async def tool(state, *arguments, **named):
        return await function(getattr(state, attribute), *arguments, **named)

    first, *rest = signature.parameters.values()
    tool.__signature__ = signature.replace(parameters=[first.replace(annotation=context_type), *rest])
    tool.__annotations__ = function.__annotations__ | {"state": context_type}
    tool.__name__ = function.__name__
    return tool
