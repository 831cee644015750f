"""What a student is told when a call isn't answered. A provider's own words may quote its key, so few get through."""

from __future__ import annotations

import math
import re

from pydantic_core import to_json

from agent_magics.core.errors import one_line
from agent_magics.core.redaction import MASK, clean
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.provider_errors import ProviderError

_KINDS = {401: "authentication_error", 402: "allowance_spent", 429: "rate_limit_error", 502: "server_error"}
_FOR_THE_TEACHER = {
    "key": "The provider refuses the class's key.",
    "quota": "The provider says that the class's account has no money left.",
    "daily": "The class has reached the provider's limit for today.",
    "model": "The provider doesn't know the class's model by that name.",
    **dict.fromkeys(("certificate", "tls", "proxy"), "The class's server has no safe connection to the provider."),
}
_PIECE = 6


class Refusal(Exception):
    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        error = {"type": _KINDS.get(status, "invalid_request_error"), "code": str(status), "message": clean(message)}
        self.status, self.body = status, to_json({"error": error})
        self.headers = {"retry-after": str(math.ceil(retry_after))} if retry_after else {}


def for_fault(fault: ProviderError, endpoint: Endpoint, contact: str) -> Refusal:
    if problem := _FOR_THE_TEACHER.get(fault.kind):
        print(f"{endpoint.label}: {problem}", flush=True)
        return Refusal(424, f"{problem} Tell {contact}.")
    if fault.kind == "rate":
        return Refusal(429, "The class has met the provider's rate limit. Try again soon.", fault.retry_after or 1)
    if fault.kind == "overflow":
        return Refusal(400, "This prompt exceeds the model's context length. Shorten it.")
    if fault.kind == "filter":
        return Refusal(400, "The provider's content_filter refused this. Reword the message.")
    if fault.kind == "invalid":
        return Refusal(400, f"The provider refused this request ({without_key(fault.detail, endpoint)}).")
    return Refusal(502, "The provider gave no whole answer. Try again later.")


def without_key(text: str, endpoint: Endpoint) -> str:
    """Masks each word that has a piece of the key, or is long enough to be the key in some encoding."""
    keys = [key.value for key in endpoint.all_keys]
    pieces = {key[start : start + _PIECE] for key in keys for start in range(len(key) - _PIECE + 1)}

    def masked(word: re.Match[str]) -> str:
        is_code = len(word[0]) >= 20 and re.search(r"[A-Z\d]", word[0])
        return MASK if is_code or "**" in word[0] or any(piece in word[0] for piece in pieces) else word[0]

    return one_line(re.sub(r"\S+", masked, text), 400)
