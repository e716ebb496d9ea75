"""A model's stream can end cleanly in mid-answer, as when a proxy gives up."""

import agents
import httpx2
import pydantic_ai
import pytest
from openai import AsyncOpenAI
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.agents.turns import Turn
from tests.fake_provider import FakeProvider, Reply

SDKS = ["pydantic_ai", "openai_agents"]
USAGE = '"usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}'


def agent_of(sdk, api, client):
    if sdk == "pydantic_ai":
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        return pydantic_ai.Agent(kind("gpt-4o", provider=OpenAIProvider(openai_client=client)), name="a")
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


def ended_by(*data):
    return Reply("Hello", ending="early", last_words=data)


def chunk(choice="", more='"usage": null'):
    return f'{{"id": "c", "created": 1, "model": "gpt-4o", "choices": [{choice}], {more}}}'


def choice(finish_reason):
    return f'{{"index": 0, "delta": {{}}, "finish_reason": {finish_reason}}}'


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("is_openai", [True, False])
async def test_a_stream_that_lacks_an_ending_fails(sdk, api, is_openai):
    cut = Reply("Half an ans", ending="early")
    async with FakeProvider(cut, cut, "A whole answer") as provider:
        agent = agent_of(sdk, api, client_of(provider, "https://api.openai.com/v1" if is_openai else provider.url))
        with pytest.raises(Exception, match="stream ended before"):
            await Turn(agent).answer()
        with pytest.raises(Exception, match="stream ended before"):
            await Turn(agent).complete("Summarize.", "A chat", 100)
        assert await Turn(agent).answer() == "A whole answer"


@pytest.mark.parametrize("sdk", SDKS)
async def test_any_one_of_a_chat_streams_endings_will_do(sdk):
    endings = [["[DONE]"], [chunk(choice('"stop"')), chunk(choice("null"))], [chunk(more=USAGE), chunk()]]
    async with FakeProvider(*(ended_by(*ending) for ending in endings)) as provider:
        agent = agent_of(sdk, "chat", client_of(provider, provider.url))
        assert [await Turn(agent).answer() for _ in endings] == ["Hello"] * 3


@pytest.mark.parametrize("sdk", SDKS)
async def test_what_servers_also_send_in_mid_answer_is_no_ending(sdk):
    middles = [[chunk(choice('""'))], [chunk(choice("null"), USAGE)], [chunk(more=USAGE), chunk(choice("null"))]]
    async with FakeProvider(*(ended_by(*middle) for middle in middles)) as provider:
        agent = agent_of(sdk, "chat", client_of(provider, provider.url))
        for _ in middles:
            with pytest.raises(Exception, match="stream ended before"):
                await Turn(agent).answer()


async def test_a_wrapped_model_is_checked_and_a_tools_own_stream_is_not():
    async with FakeProvider(Reply(calls=[("consult", {})]), ended_by()) as provider:
        client = client_of(provider, provider.url)

        async def consult():
            asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}], "store": False}
            stream = await client.chat.completions.create(**asked, stream=True)
            return "".join([piece.choices[0].delta.content async for piece in stream])

        agent = pydantic_ai.Agent(FallbackModel(provider.pydantic_model()), name="a", tools=[consult])
        with pytest.raises(Exception, match="stream ended before"):
            await Turn(agent).answer()
        assert provider.requests[-1].said("tool") == ["Hello"]
