"""The SDKs' real model classes, pointed at a fake provider. Their clients make no second attempt of their own.

With `posing_as=OPENAI` or `AZURE` a client has that base URL, and its transport still sends everything to loopback.
"""

import ssl
from functools import cache

import httpx2

APIS = ("chat", "responses", "anthropic", "google")
OPENAI, AZURE = "https://api.openai.com/v1", "https://shop.openai.azure.com/openai/v1"
_NAMES = {"chat": "gpt-4o", "responses": "gpt-4o", "anthropic": "claude-sonnet-5-5", "google": "gemini-3.5-flash-lite"}


@cache
def _no_certificates():
    """Nothing here uses TLS, and loading the system's certificates for each client is slow."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _ToLoopback(httpx2.AsyncHTTPTransport):
    def __init__(self, url):
        super().__init__(verify=_no_certificates())
        self._port = httpx2.URL(url).port

    async def handle_async_request(self, request):
        url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self._port)
        parts = {"headers": request.headers, "stream": request.stream, "extensions": request.extensions}
        return await super().handle_async_request(httpx2.Request(request.method, url, **parts))


def _http_client(url, timeout):
    return httpx2.AsyncClient(transport=_ToLoopback(url), trust_env=False, timeout=timeout)


def _openai_client(url, posing_as, timeout):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=posing_as or url, api_key="test", max_retries=0, http_client=_http_client(url, timeout))


def pydantic_model(url, api="chat", name=None, *, posing_as=None, timeout=600, **options):
    name, root = name or _NAMES[api], url.removesuffix("/v1")
    if api == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AsyncAnthropic(
            base_url=posing_as or root, api_key="test", max_retries=0, http_client=_http_client(url, timeout)
        )
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client), **options)
    if api == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        provider = GoogleProvider(base_url=posing_as or root, api_key="test", http_client=_http_client(url, timeout))
        return GoogleModel(name, provider=provider, **options)

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    return kind(name, provider=OpenAIProvider(openai_client=_openai_client(url, posing_as, timeout)), **options)


def agents_model(url, api="chat", name=None, *, posing_as=None, timeout=600):
    from agents import OpenAIChatCompletionsModel, OpenAIResponsesModel

    kind = {"chat": OpenAIChatCompletionsModel, "responses": OpenAIResponsesModel}[api]
    return kind(name or _NAMES[api], _openai_client(url, posing_as, timeout))
