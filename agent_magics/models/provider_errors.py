"""Classifies provider errors by what can be done about them, and words each as one line."""

from __future__ import annotations

import contextlib
import email.utils
import math
import re
import time
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias
from urllib.parse import urlsplit

from agent_magics.core.errors import GOES_ON, one_line
from agent_magics.core.json_text import decode
from agent_magics.core.redaction import MASK, clean
from agent_magics.models.addresses import without_password
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.providers import CLASS

Kind: TypeAlias = Literal[
    "passing", "silent", "rate", "unreachable", "certificate", "tls", "proxy",
    "overflow", "key", "quota", "daily", "filter", "model", "invalid",
]  # fmt: skip

LONGEST_PAUSE = 120.0
# Error kinds by patterns in the error's text. The first match decides.
_BY_WORDS: list[tuple[Kind, str]] = [
    ("passing", "tool_use_failed|json_validate_failed"),  # Groq's codes for a malformed reply; a retry may work
    (
        "filter",
        "content_filter|content_policy|content management|data_?inspection_?failed|exists risk|moderation|"
        "invalid_prompt|bio_policy|policy_violation",
    ),
    (
        "overflow",
        "context.(length|size|window)|maximum model length|prompt (is )?too long|input token count|"
        "range of input length|too large for model|reduce the length",
    ),
    ("quota", "free (allocated quota|tier of the model)"),
    ("rate", "allocated quota exceeded|#token-limit"),
    ("quota", "insufficient.(quota|balance|credits)|credit.balance|(spend|usage)_limit|arrearage|blocked_api"),
    ("key", "invalid.api.key|valid api key|api key not valid|incorrect api key"),
    (
        "model",
        "model_?not_?found|deploymentnotfound|(invalid|unknown).model|model not exist|not a valid model|"
        "supported api model names|decommissioned|model .{0,80}(does not exist|not found|deprecated)",
    ),
]
_BY_STATUS: dict[int | None, Kind] = {401: "key", 403: "key", 402: "quota", 404: "model", 413: "overflow"}
_BY_STATUS |= {407: "proxy", 429: "rate", **dict.fromkeys((None, 408, 409, 425), "passing")}
_PICTURES = re.compile(r"image|\bvision|multi-?modal|mmproj|content\W.{0,30}\b(must be|expected) a string", re.I)
_DURATION = r"(\d+(?:\.\d+)?) ?(ms|millisecond|s(?![a-z])|sec|m(?![a-z])|min|h(?![a-z])|hour|day)[a-z]*"
_WAIT = re.compile(rf"(?:retry|try again)\W*(?:delay|in|after)?\W*((?:{_DURATION} ?)+)")
_SECONDS_IN = {
    "ms": 0.001,
    "millisecond": 0.001,
    "s": 1,
    "sec": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "hour": 3600,
    "day": 86400,
}


class ProviderError(Exception):
    def __init__(self, kind: Kind, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.kind, self.detail, self.retry_after = kind, detail, retry_after
        self.status: int | None = None
        self.field = ""
        """The field of the request that the server blames."""

    @classmethod
    def silence(cls, seconds: float) -> ProviderError:
        return cls("silent", f"no answer for {seconds:g} seconds")

    @classmethod
    def broken(cls, error: Exception) -> ProviderError:
        return cls("passing", f"the reply broke off or was garbled: {type(error).__name__}")

    @classmethod
    def from_error(cls, status: int | None, error: Any, headers: Mapping[str, str] | None = None) -> ProviderError:
        """Classifies a server's error. `status` is None for an error inside a successful response."""
        if isinstance(error, list) and error:
            error = error[0]
        if isinstance(error, dict):
            error = error.get("error") or error
        if isinstance(error, dict) and status is None and re.fullmatch(r"[45]\d\d", str(error.get("code"))):
            status = int(error["code"])
        words = str(error)[:5000].lower()
        by_status = _BY_STATUS.get(status) or ("passing" if (status or 0) >= 500 else "invalid")
        kind = next((kind for kind, pattern in _BY_WORDS if re.search(pattern, words)), by_status)
        wait = _wait_in(words) if (asked := _retry_after(headers or {})) is None else asked
        if status == 429 and kind != "quota":
            kind = _kind_of_limit(words, wait)
        detail = clean(_message(error))
        fault = cls(kind, f"{status}: {detail}" if status else detail, wait)
        fault.status, fault.field = status, str(error.get("param") or "") if isinstance(error, dict) else ""
        return fault

    @property
    def blames_pictures(self) -> bool:
        return bool(_PICTURES.search(f"{self.detail} {self.field}"))

    def reconsider_for(self, endpoint: Endpoint) -> None:
        """Reclassifies DashScope's per-minute token limit, which it words as OpenAI words spent credit."""
        host = urlsplit(endpoint.base_url).hostname or ""
        is_dashscope = endpoint.provider.name == "dashscope" or host.endswith(".aliyuncs.com")
        if is_dashscope and self.status == 429 and "free" not in self.detail.lower():
            self.kind = "rate"

    def summary(self, endpoint: Endpoint) -> str:
        detail = self.detail
        if endpoint.key and len(endpoint.key.value) > 3:
            detail = detail.replace(endpoint.key.value, MASK)
        return one_line(clean(detail)).rstrip(".")

    def explain(self, endpoint: Endpoint) -> str:
        provider = endpoint.provider
        origin = endpoint.key.origin if endpoint.key else None
        address = without_password(endpoint.base_url) or "it"
        fixes: dict[Kind, str] = {
            "passing": f"Try again later. {GOES_ON}",
            "silent": f'If the model needs longer to think, raise "timeout" in its llm_config. {GOES_ON}',
            "rate": f"That is a rate limit. Try again later, or with fewer --jobs. {GOES_ON}",
            "unreachable": f"Check that {address} is running and in reach.",
            "certificate": "If your network or the server has a certificate of its own, set SSL_CERT_FILE to the "
            "path of its .pem file before Jupyter starts. Otherwise check the address, and this machine's clock.",
            "tls": f"Check that {address} really speaks https; a server of your own often needs http://.",
            "proxy": "Check HTTPS_PROXY and HTTP_PROXY. A proxy that wants a login is written "
            "http://USER:PASSWORD@HOST:PORT. To go round it, add the server to NO_PROXY.",
            "overflow": "The task and the last message alone are too long for it. Shorten them, or change model.",
            "key": f"Check the key from {origin}." if origin else "It needs a key: give api_key in its config.",
            "quota": "The account's credit or quota is spent. Add some, or use %agent_config override=local.",
            "daily": f"Its limit for today is used up. Try again tomorrow, or name another model. {GOES_ON}",
            "filter": "The provider refused this content. Reword the message.",
            "model": "The name may be misspelt or retired, or the address wrong. "
            "Name another with --model, or for all agents with %agent_config override=SPEC.",
            "invalid": "Check the agent's options and llm_config.",
        }
        fix = fixes[self.kind]
        if provider is CLASS and (self.kind == "key" or self.status == 424):
            fix = "Then run %agent_join again." if self.kind == "key" else GOES_ON
        elif self.kind == "invalid" and "/v1/responses" in self.detail:
            fix = 'This model needs the Responses API: set "wire" to "responses" in its llm_config, or name another.'
        elif self.kind == "invalid" and provider.name == "vllm" and "tool" in self.detail:
            fix = "For tools, start vLLM with --enable-auto-tool-choice and --tool-call-parser."
        elif self.kind == "invalid" and self.blames_pictures:
            fix = "Send fewer pictures, or save them again as PNG or JPEG."
        elif self.kind == "key" and provider.name == "dashscope":
            fix += " Keys are regional; outside China, set DASHSCOPE_BASE_URL=https://dashscope-intl.aliyuncs.com."
        return f"{endpoint.label} failed ({self.summary(endpoint)}). {fix}"


def _kind_of_limit(words: str, wait: float | None) -> Kind:
    """Classifies a 429 error. Any rate limit may advise a shorter prompt, so that alone is no overflow."""
    if "request too large" in words:  # it exceeds the per-minute token limit, so waiting won't help
        return "overflow"
    # Gemini names its daily quota in one word, and asks for a short wait all the same.
    is_daily = "perday" in words or (re.search(r"per.day|daily", words) and (wait is None or wait > LONGEST_PAUSE))
    return "daily" if is_daily else "rate"


def _message(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error or "no reason given")
    message = str(error.get("message") or error.get("detail") or error)
    # OpenRouter says only "Provider returned error", and passes on that provider's own error as it came.
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):
        with contextlib.suppress(ValueError, TypeError, LookupError):
            raw = decode(raw) if isinstance(raw, str) else raw
            raw = raw.get("error", raw) if isinstance(raw, dict) else raw
        message += f": {_message(raw)}"
    return message


def _wait_in(words: str) -> float | None:
    """The seconds to wait, from text like `"retryDelay": "9s"`, "try again in 1m2.5s" or "retry after 20 seconds"."""
    found = _WAIT.search(words)
    amounts = re.findall(_DURATION, found[1]) if found else []
    return sum(float(amount) * _SECONDS_IN[unit] for amount, unit in amounts) if amounts else None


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
