"""What a call cost, in dollars."""

from __future__ import annotations

import functools
import math
import time
import warnings
from typing import Any

from agent_magics.models.endpoints import Endpoint


def cost(endpoint: Endpoint, model: str, usage: dict[str, Any]) -> float | None:
    """None where the price or the token count is unknown."""
    prompt, completion = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    if endpoint.price is None and endpoint.provider.free:
        return 0.0
    if not usage:
        return None
    if endpoint.price is not None:
        return (prompt * endpoint.price[0] + completion * endpoint.price[1]) / 1000
    if isinstance(billed := usage.get("cost"), int | float) and billed >= 0:
        return float(billed)
    cached = min(int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0), prompt)
    # Gemini counts thinking only in the total, and bills it as output.
    completion = max(completion, int(usage.get("total_tokens") or 0) - prompt)
    for name in (model, endpoint.model):
        if _is_listed(name, endpoint.provider.price_id):
            if rates := _flat_rates(name, endpoint.provider.price_id, int(time.time() // 900)):
                return round(rates[0] * (prompt - cached) + rates[1] * completion + rates[2] * cached, 12)
            return _listed_price(name, endpoint.provider.price_id, prompt, completion, cached)
    return None


@functools.cache
def _is_listed(model: str, provider_id: str | None) -> bool:
    try:
        _listed_price(model, provider_id, 1, 1, 0)
    except LookupError:
        return False
    return True


@functools.lru_cache(maxsize=64)
def _flat_rates(model: str, provider_id: str | None, quarter_hour: int) -> tuple[float, float, float] | None:
    """Dollars for a token of each kind, unless they come in tiers. Asking the library took a sixth of a turn."""
    price = functools.partial(_listed_price, model, provider_id)
    rates, many = (price(1, 0, 0), price(0, 1, 0), price(1, 0, 1)), 10_000_000
    return rates if math.isclose(price(2 * many, many, many), many * sum(rates)) else None


def _listed_price(model: str, provider_id: str | None, prompt: int, completion: int, cached: int) -> float:
    import genai_prices

    usage = genai_prices.Usage(input_tokens=prompt, output_tokens=completion, cache_read_tokens=cached)
    with warnings.catch_warnings(action="ignore"):
        return float(genai_prices.calc_price(usage, model, provider_id=provider_id).total_price)
