"""A model's stream can end cleanly in mid-answer, as when a proxy gives up."""

import agents
import httpx2
import pydantic_ai
import pytest
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.agents.turns import Turn
from tests.fake_provider import FakeProvider, Reply


def agent_of(sdk, api, client, **options):
    if sdk == "pydantic_ai":
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        return pydantic_ai.Agent(kind("gpt-4o", provider=OpenAIProvider(openai_client=client), **options), name="a")
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    return agents.Agent("a", model=kind("gpt-4o", client))


class Diverted(httpx2.AsyncHTTPTransport):
    """Takes every request to the fake provider, whatever host the client believes in."""

    def __init__(self, url):
        super().__init__()
        self._to = httpx2.URL(url)

    async def handle_async_request(self, request):
        request.url = self._to.copy_with(raw_path=request.url.raw_path)
        return await super().handle_async_request(request)


def client_of(provider, base_url):
    http = httpx2.AsyncClient(transport=Diverted(provider.url), trust_env=False)
    return AsyncOpenAI(base_url=base_url, api_key="test", max_retries=0, http_client=http)


@pytest.mark.parametrize("sdk", ["pydantic_ai", "openai_agents"])
@pytest.mark.parametrize(("api", "is_openai"), [("chat", True), ("responses", True), ("responses", False)])
async def test_a_stream_that_lacks_the_ending_its_api_promises_fails(sdk, api, is_openai):
    async with FakeProvider(Reply("Half an ans", ending="early"), "A whole answer") as provider:
        agent = agent_of(sdk, api, client_of(provider, "https://api.openai.com/v1" if is_openai else provider.url))
        with pytest.raises(Exception, match="stream ended before"):
            await Turn(agent).answer()
        assert await Turn(agent).answer() == "A whole answer"


async def test_another_chat_server_needs_a_finish_reason_only_if_its_profile_says_so():
    async with FakeProvider(Reply("Hello", ending="early")) as provider:
        client = client_of(provider, provider.url)
        for sdk in ("pydantic_ai", "openai_agents"):
            assert await Turn(agent_of(sdk, "chat", client)).answer() == "Hello"
        strict = agent_of("pydantic_ai", "chat", client, profile={"openai_chat_streaming_requires_finish_reason": True})
        with pytest.raises(Exception, match="finish_reason"):
            await Turn(strict).answer()
