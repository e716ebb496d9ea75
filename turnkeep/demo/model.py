"""The model behind the demo's agents, chosen by one setting."""

import os
from typing import NamedTuple

from openai import AsyncOpenAI, OpenAI, OpenAIError
from pydantic_ai.exceptions import UserError
from pydantic_ai.providers import infer_provider

from turnkeep.core.refusals import Misconfigured
from turnkeep.demo import scripted

SETTING = "TURNKEEP_DEMO_MODEL"
KEY_SETTING = "TURNKEEP_DEMO_API_KEY"
ADVICE = f"Set {SETTING} to provider:model, such as openai:gpt-5-mini, or to an OpenAI-compatible URL."

# Both SDKs share one OpenAI client, so providers with an SDK of their own are reached at their compatible address.
COMPATIBLE = {
    "anthropic": ("https://api.anthropic.com/v1/", "ANTHROPIC_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai/", "GOOGLE_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
}


class DemoModel(NamedTuple):
    name: str
    client: AsyncOpenAI


def demo_model() -> DemoModel:
    setting = os.environ.get(SETTING, "").strip()
    if not setting:
        return DemoModel(scripted.NAME, scripted.scripted_client())
    if setting.lower().startswith(("http://", "https://")):
        return _at_url(setting)
    provider, colon, name = setting.partition(":")
    return DemoModel(name, _client_of(provider.lower())) if colon else DemoModel(setting, _client_of("openai"))


def _at_url(setting: str) -> DemoModel:
    url, _, name = setting.partition("#")
    url = url.rstrip("/").removesuffix("/chat/completions")
    # Not OPENAI_API_KEY: that key is for OpenAI alone.
    key = os.environ.get(KEY_SETTING) or "none"
    if not name:
        try:
            with OpenAI(base_url=url, api_key=key, timeout=10, max_retries=0) as client:
                name = client.models.list().data[0].id
        except (OpenAIError, LookupError, AttributeError, TypeError) as error:
            raise Misconfigured(
                f"The server in {SETTING} listed no model ({type(error).__name__}). Check that it runs and that the "
                f"URL is whole (most end in /v1), set {KEY_SETTING} if it needs a key, or name the model: URL#model."
            ) from None
    return DemoModel(name, AsyncOpenAI(base_url=url, api_key=key))


def _client_of(provider: str) -> AsyncOpenAI:
    if provider in COMPATIBLE:
        url, key_setting = COMPATIBLE[provider]
        if key := os.environ.get(key_setting):
            return AsyncOpenAI(base_url=url, api_key=key)
        raise Misconfigured(f"{SETTING} names the provider {provider}. Set {key_setting} too.")
    try:
        client = infer_provider(provider).client
    except UserError as error:
        raise Misconfigured(f"{SETTING} names the provider {provider}. {error}") from None
    except (ValueError, ImportError):
        client = None
    if not isinstance(client, AsyncOpenAI):
        raise Misconfigured(f"The demo cannot reach a provider named {provider!r}. {ADVICE}")
    return client
