import pytest

from tests.agents.sdks import Sdk
from tests.fake_provider import FakeProvider


@pytest.fixture
async def provider():
    async with FakeProvider() as provider:
        yield provider


@pytest.fixture(params=["pydantic_ai", "openai_agents"])
def sdk(request, provider):
    return Sdk(request.param, provider.url)


@pytest.fixture(params=["pydantic_ai-chat", "pydantic_ai-responses", "openai_agents-chat", "openai_agents-responses"])
def sdk_and_api(request, provider):
    kind, api = request.param.split("-")
    return Sdk(kind, provider.url, api)
