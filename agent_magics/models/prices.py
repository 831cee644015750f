"""What a call cost, in dollars."""

from __future__ import annotations

import functools
import math
import operator
import time
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

from agent_magics.messages import Reply, Usage
from agent_magics.models.endpoints import Endpoint

STAND_IN_PRICE = (0.015, 0.075)
"""Dollars for 1,000 prompt and completion tokens: more than all but a few models cost."""
_CHARS_A_TOKEN = 3


class _Tokens(NamedTuple):
    plain: int
    completion: int
    cache_read: int
    cache_written: int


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
    details = usage.get("prompt_tokens_details") or {}
    read = min(int(details.get("cached_tokens") or usage.get("cache_read_input_tokens") or 0), prompt)
    written = details.get("cache_write_tokens") or usage.get("cache_write_tokens")
    written = min(int(written or usage.get("cache_creation_input_tokens") or 0), prompt - read)
    # Gemini counts thinking only in the total, and bills it as output.
    completion = max(completion, int(usage.get("total_tokens") or 0) - prompt)
    tokens = _Tokens(prompt - read - written, completion, read, written)
    for name in (model, endpoint.model):
        if _is_listed(name, endpoint.provider.price_id):
            if rates := _flat_rates(name, endpoint.provider.price_id, int(time.time() // 900)):
                return round(sum(map(operator.mul, rates, tokens)), 12)
            return _listed_price(name, endpoint.provider.price_id, tokens)
    return None


def with_stand_in(reply: Reply, endpoint: Endpoint, prompt: str) -> Usage:
    """The reply's usage, with a cost for the budget to count if a paid model's true one is unknown."""
    usage = reply.usage
    if usage.cost is not None or not (endpoint.provider.needs_key or endpoint.price):
        return usage
    said = len(reply.content or "") + len(reply.reasoning) + sum(len(call.arguments) for call in reply.tool_calls)
    tokens = usage.prompt_tokens or len(prompt) / _CHARS_A_TOKEN, usage.completion_tokens or said / _CHARS_A_TOKEN
    return replace(usage, stand_in_cost=sum(map(operator.mul, endpoint.price or STAND_IN_PRICE, tokens)) / 1000)


@functools.cache
def _is_listed(model: str, provider_id: str | None) -> bool:
    try:
        _listed_price(model, provider_id, _Tokens(1, 1, 0, 0))
    except LookupError:
        return False
    return True


@functools.lru_cache(maxsize=64)
def _flat_rates(model: str, provider_id: str | None, quarter_hour: int) -> list[float] | None:
    """Dollars for a token of each kind, unless they come in tiers. Asking the library took a sixth of a turn."""
    price, many = functools.partial(_listed_price, model, provider_id), 10_000_000
    rates = [price(_Tokens(0, 0, 0, 0)._replace(**{kind: 1})) for kind in _Tokens._fields]
    return rates if math.isclose(price(_Tokens(many, many, many, many)), many * sum(rates)) else None


def _listed_price(model: str, provider_id: str | None, tokens: _Tokens) -> float:
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.plain + tokens.cache_read + tokens.cache_written,
        output_tokens=tokens.completion,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_written,
    )
    with warnings.catch_warnings(action="ignore"):
        return float(genai_prices.calc_price(usage, model, provider_id=provider_id).total_price)
