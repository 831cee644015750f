"""Sorts a provider's failures by what can be done about them, and words each as one line."""

from __future__ import annotations

import email.utils
import math
import re
import time
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from agent_magics.errors import one_line
from agent_magics.models.endpoints import Endpoint
from agent_magics.redaction import MASK, clean

Kind: TypeAlias = Literal["passing", "unreachable", "overflow", "key", "quota", "filter", "model", "invalid"]

# In order: the first that matches an error's text decides.
_BY_WORDS: list[tuple[Kind, str]] = [
    ("filter", "content_filter|content_policy|content management|data_?inspection_?failed|exists risk|moderation"),
    (
        "overflow",
        "context.(length|size|window)|maximum model length|prompt (is )?too long|input token count|"
        "range of input length|too large for model|reduce the length",
    ),
    ("passing", "allocated quota exceeded"),
    ("quota", "insufficient.(quota|balance|credits)|credit.balance|(spend|usage)_limit|arrearage|blocked_api"),
    ("key", "invalid.api.key|valid api key|api key not valid|incorrect api key"),
    (
        "model",
        "model_?not_?found|deploymentnotfound|(invalid|unknown).model|model not exist|not a valid model|"
        "supported api model names|decommissioned|model .{0,80}(does not exist|not found|deprecated)",
    ),
]
_BY_STATUS: dict[int | None, Kind] = {401: "key", 403: "key", 402: "quota", 404: "model", 413: "overflow"}
_BY_STATUS |= dict.fromkeys((None, 408, 409, 425, 429), "passing")


class Fault(Exception):
    def __init__(self, kind: Kind, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.kind, self.detail, self.retry_after = kind, detail, retry_after

    @classmethod
    def from_error(cls, status: int | None, error: Any, headers: Mapping[str, str] | None = None) -> Fault:
        """`status` is None for an error inside a successful response."""
        if isinstance(error, list) and error:
            error = error[0]
        if isinstance(error, dict):
            error = error.get("error") or error
        message = error
        if isinstance(error, dict):
            message = error.get("message") or error.get("detail") or error
            if status is None and re.fullmatch(r"[45]\d\d", str(error.get("code"))):
                status = int(error["code"])
        words = str(error)[:5000].lower()
        by_status = _BY_STATUS.get(status) or ("passing" if (status or 0) >= 500 else "invalid")
        kind = next((kind for kind, pattern in _BY_WORDS if re.search(pattern, words)), by_status)
        if status == 429 and kind != "quota":
            kind = "passing"  # a rate limit may well advise a shorter prompt
        detail = clean(str(message or "no reason given"))
        return cls(kind, f"{status}: {detail}" if status else detail, _retry_after(headers or {}))

    def summary(self, endpoint: Endpoint) -> str:
        detail = self.detail
        if endpoint.key and len(endpoint.key.value) > 3:
            detail = detail.replace(endpoint.key.value, MASK)
        return one_line(clean(detail)).rstrip(".")

    def explain(self, endpoint: Endpoint) -> str:
        provider = endpoint.provider
        origin = endpoint.key.origin if endpoint.key else None
        fixes: dict[Kind, str] = {
            "passing": "Try again later; --continue goes on from here.",
            "unreachable": f"Check that {_without_password(endpoint.base_url) or 'it'} is running and in reach.",
            "overflow": "The task and the last message alone are too long for it. Shorten them, or change model.",
            "key": f"Check the key from {origin}." if origin else "It needs a key: give api_key in its config.",
            "quota": "The account's credit or quota is spent. Add some, or use %agent_config override=local.",
            "filter": "The provider refused this content. Reword the message.",
            "model": "The name may be misspelt or retired, or the address wrong. "
            "Name another with --model, or for all agents with %agent_config override=SPEC.",
            "invalid": "Check the agent's options and llm_config.",
        }
        fix = fixes[self.kind]
        if self.kind == "invalid" and re.search("reasoning_effort|/v1/responses", self.detail):
            fix = "With tools this model needs OpenAI's Responses API, which isn't supported. Name another."
        elif self.kind == "invalid" and provider.name == "vllm" and "tool" in self.detail:
            fix = "For tools, start vLLM with --enable-auto-tool-choice and --tool-call-parser."
        elif self.kind == "key" and provider.name == "dashscope":
            fix += " Keys are regional; outside China, set DASHSCOPE_BASE_URL=https://dashscope-intl.aliyuncs.com."
        return f"{endpoint.label} failed ({self.summary(endpoint)}). {fix}"


def _without_password(address: str) -> str:
    return re.sub(r"//[^/]*@|\?.*", lambda part: "//" if part[0].endswith("@") else "", address)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    text = headers.get("retry-after", "")
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif ":" in text:
            seconds = email.utils.parsedate_to_datetime(text).timestamp() - time.time()
        else:
            seconds = float(text)
    except ValueError:
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None
