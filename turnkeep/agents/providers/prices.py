"""What a model request cost."""

from contextlib import suppress
from typing import Any

import genai_prices

from turnkeep.core.usage import Usage

UNMEASURED = Usage(requests=1, cost=None)


def priced(
    model: str, url: str | None, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0
) -> Usage:
    """Priced by the provider at `url` if that is a known one, else by the model's name."""
    if not input_tokens and not output_tokens:
        return UNMEASURED
    tokens = genai_prices.Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
    )
    *route, bare = model.split("/")  # LiteLLM and gateways put the provider first: openai/gpt-4o
    ways: list[tuple[str, dict[str, Any]]] = [(model, {"provider_api_url": url})] if url else []
    ways += [("/".join([*route[at + 1 :], bare]), {"provider_id": name}) for at, name in enumerate(route)]
    for name, provider in [*ways, (model, {}), (bare, {})]:
        with suppress(LookupError, ValueError):
            return Usage(1, input_tokens, output_tokens, genai_prices.calc_price(tokens, name, **provider).total_price)
    return Usage(1, input_tokens, output_tokens, None)


def cache_tokens(details: Any) -> tuple[int, int]:
    """How many input tokens were read from the provider's cache and written to it, by an OpenAI-style usage."""
    counts = dict(details or {})
    return counts.get("cached_tokens") or 0, counts.get("cache_write_tokens") or counts.get(
        "cache_creation_tokens"
    ) or 0
