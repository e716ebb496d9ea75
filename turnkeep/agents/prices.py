"""What a request to an OpenAI-style endpoint cost."""

from contextlib import suppress

import genai_prices

from turnkeep.core.usage import Usage

UNMEASURED = Usage(requests=1, cost=None)


def priced(model: str, url: str | None, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> Usage:
    """Priced by the provider at `url` if that is a known one, else by the model's name."""
    if not input_tokens and not output_tokens:
        return UNMEASURED
    tokens = genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached_tokens)
    for known_by in (url, None):
        with suppress(LookupError, ValueError):
            price = genai_prices.calc_price(tokens, model, provider_api_url=known_by)
            return Usage(1, input_tokens, output_tokens, price.total_price)
    return Usage(1, input_tokens, output_tokens, None)
