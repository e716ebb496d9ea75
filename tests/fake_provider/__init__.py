"""A model provider on loopback, for the SDKs' real model classes and for remote agents.

    async with FakeProvider(Reply(calls=[("lookup", {"order": 42})]), "It has shipped.") as provider:
        agent = Agent(provider.pydantic_model())

It speaks OpenAI's Chat Completions and Responses, Anthropic's Messages and Google's Gemini API, streamed or not. It
gives its replies in order and repeats the last, or asks a function of the request for each. On leaving, it fails the
test if any request broke a rule that all must keep.
"""

from tests.fake_provider.models import APIS, AZURE, OPENAI, agents_model, pydantic_model
from tests.fake_provider.reply import INPUT_TOKENS, OUTPUT_TOKENS, Reply
from tests.fake_provider.request import Request
from tests.fake_provider.server import FakeProvider

__all__ = [
    "APIS",
    "AZURE",
    "INPUT_TOKENS",
    "OPENAI",
    "OUTPUT_TOKENS",
    "FakeProvider",
    "Reply",
    "Request",
    "agents_model",
    "pydantic_model",
]
