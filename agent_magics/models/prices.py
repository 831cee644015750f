"""What a call cost, in dollars."""

from __future__ import annotations

import functools
import math
import operator
import re
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from agent_magics.core.messages import Usage
from agent_magics.models.endpoints import Endpoint

STAND_IN_PRICE = (0.015, 0.075)
"""Dollars for 1,000 prompt and completion tokens: more than all but a few models cost."""
BYTES_A_TOKEN = 3
_TOKEN = re.compile(r"[^\W\d]+|\S")


class _Tokens(NamedTuple):
    plain: int
    completion: int
    cache_read: int
    cache_written: int


def number_in(report: Any, *path: str) -> float | None:
    """A figure from a server's report of usage. None if it is missing, or is no amount."""
    for name in path:
        report = report.get(name) if isinstance(report, Mapping) else None
    figure = int(report) if isinstance(report, str) and report.isdecimal() and len(report) < 16 else report
    return figure if type(figure) in (int, float) and 0 <= figure < 2**53 else None


def count_in(report: Any, *path: str) -> int:
    return int(number_in(report, *path) or 0)


def estimated_tokens(pieces: Sequence[str]) -> int:
    """A high estimate of the token count. Each streamed piece is at least one token, as is each word, digit or sign."""
    text = "".join(pieces)
    return max(len(pieces), len(_TOKEN.findall(text)), math.ceil(len(text.encode(errors="replace")) / BYTES_A_TOKEN))


def cost(endpoint: Endpoint, model: str, usage: Mapping[str, Any]) -> float | None:
    """A call's cost in dollars, or None if the price or the token count is unknown."""
    if endpoint.price is None and endpoint.provider.free:
        return 0.0
    if endpoint.price is None and (billed := _reported_cost(usage)) is not None:
        return billed
    if not (prompt := count_in(usage, "prompt_tokens")):  # 0 means unreported: no prompt is empty
        return None
    # Gemini counts thinking only in the total, and bills it as output.
    completion = max(count_in(usage, "completion_tokens"), count_in(usage, "total_tokens") - prompt)
    listed = None if endpoint.price else _listed_cost(endpoint, model, _kinds_of_tokens(usage, prompt, completion))
    price = endpoint.price or endpoint.price_if_unknown
    return _at(price, prompt, completion) if listed is None and price else listed


def with_stand_in(usage: Usage, endpoint: Endpoint, estimate: Callable[[], tuple[int, int]]) -> Usage:
    """Adds an assumed cost for the budget if the true one is unknown. `estimate` gives missing token counts."""
    if usage.cost is not None:
        return usage
    prompt, completion = (usage.prompt_tokens, usage.completion_tokens) if usage.prompt_tokens else estimate()
    tokens = {"prompt_tokens": prompt, "completion_tokens": completion}
    if (assumed := cost(endpoint, usage.model, tokens)) is None:
        is_paid = endpoint.all_keys or "@" in endpoint.base_url
        assumed = _at(STAND_IN_PRICE, prompt, completion) if is_paid else 0.0
    return replace(usage, stand_in_cost=assumed)


def _at(price: tuple[float, float], prompt: int, completion: int) -> float:
    return (prompt * price[0] + completion * price[1]) / 1000


def _reported_cost(usage: Mapping[str, Any]) -> float | None:
    """The cost that the server reports. With the user's own provider key, OpenRouter's `cost` is only its fee."""
    billed, upstream = number_in(usage, "cost"), number_in(usage, "cost_details", "upstream_inference_cost") or 0
    if billed is None:
        return None
    return float(billed + upstream if usage.get("is_byok") or upstream > billed else billed)


def _kinds_of_tokens(usage: Mapping[str, Any], prompt: int, completion: int) -> _Tokens:
    details = "prompt_tokens_details"
    read = min(count_in(usage, details, "cached_tokens") or count_in(usage, "cache_read_input_tokens"), prompt)
    written = count_in(usage, details, "cache_write_tokens") or count_in(usage, "cache_write_tokens")
    written = min(written or count_in(usage, "cache_creation_input_tokens"), prompt - read)
    return _Tokens(prompt - read - written, completion, read, written)


def _listed_cost(endpoint: Endpoint, model: str, tokens: _Tokens) -> float | None:
    for name in (one.removeprefix("models/") for one in (model, endpoint.model)):  # Gemini's names have this prefix
        if price := _pricing(name, endpoint.provider.price_id, int(time.time() // 900)):
            return price(tokens)
    return None


@functools.lru_cache(maxsize=64)
def _pricing(model: str, provider_id: str | None, quarter_hour: int) -> Callable[[_Tokens], float] | None:
    """Prices a listed model's tokens. Flat rates are kept, since the price library took a sixth of a turn."""
    price, many = functools.partial(_listed_price, model, provider_id), 10_000_000
    try:
        rates = [price(_Tokens(0, 0, 0, 0)._replace(**{kind: 1})) for kind in _Tokens._fields]
    except LookupError:
        return None
    is_flat = math.isclose(price(_Tokens(many, many, many, many)), many * sum(rates))
    return (lambda tokens: round(sum(map(operator.mul, rates, tokens)), 12)) if is_flat else price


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
