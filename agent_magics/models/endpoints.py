"""Turns a model spec or an `llm_config` into the endpoints to try, in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from agent_magics import settings
from agent_magics.errors import UsageError, suggestion
from agent_magics.models import keys, reasoning
from agent_magics.models.addresses import base_url as read_address
from agent_magics.models.config_list import config_list_from_json, has_default_list
from agent_magics.models.local import catalogue, servers
from agent_magics.models.providers import API_TYPES, COMPATIBLE, DEFAULT_OPENAI_MODEL, PROVIDERS, Provider
from agent_magics.redaction import protect

PARAMETERS = {
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "stop", "seed", "user"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "reasoning", "reasoning_effort", "verbosity"),
    *("tool_choice", "parallel_tool_calls", "extra_body"),
}
_ADDRESS = ("base_url", "api_base", "azure_endpoint", "client_host")
_OTHER_KEYS = {
    *("model", "api_key", "api_type", "api_version", "price", "timeout", "request_timeout", "max_retries"),
    *("cache_seed", "config_list", "tools", "response_format", "stream", "tags", "default_headers", *_ADDRESS),
}
# These suit any model, so they outlive an override.
_PORTABLE = ("temperature", "max_tokens", "max_completion_tokens", "seed", "cache_seed", "reasoning")


@dataclass(eq=False)
class Endpoint:
    provider: Provider
    model: str
    base_url: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    given_key: str = field(default="", repr=False)
    api_version: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    price: tuple[float, float] | None = None
    """Dollars for 1,000 prompt and completion tokens."""
    timeout: float = 120
    max_retries: int | None = None
    refused: set[str] = field(default_factory=set)
    """Optional parts of a request that the server has turned down."""
    context_tokens: int | None = None
    """None until the server has been asked, and 0 if it didn't say."""

    @property
    def label(self) -> str:
        is_plain = self.provider.name in ("openai", COMPATIBLE.name)
        return self.model if is_plain else f"{self.provider.name}:{self.model}".rstrip(":")

    @functools.cached_property
    def key(self) -> keys.Found | None:
        """Looked for only when a request is really sent, so cached and replayed chats need none."""
        found = keys.Found(self.given_key, "its config") if self.given_key else keys.find_key(self.provider)
        if not found and self.provider.needs_key:
            raise keys.missing_key(self.provider)
        return found and found._replace(value=keys.check_key(*found))

    def identity(self) -> list[Any]:
        """Part of the reply cache's format."""
        model = catalogue.cache_name(self.model) if self.provider.name == "local" else self.model
        return [self.provider.name, model, self.base_url, self.parameters]

    def fit_embedded(self, notice: Callable[[str], None], has_tools: bool = False) -> None:
        """Takes on what is known so far of the embedded model that will answer."""
        if note := servers.fallback_note(self.model):
            notice(note)
            self.model = catalogue.FALLBACK
        model, row = catalogue.MODELS.get(self.model, catalogue.MODELS[catalogue.DEFAULT]), PROVIDERS["local"]
        defaults = {**row.defaults, "max_tokens": model.reply_tokens}
        self.provider = replace(row, defaults=defaults, tools="native" if has_tools else row.tools)


@dataclass(frozen=True)
class Route:
    endpoints: list[Endpoint]
    cache_seed: Any
    """None turns the cache off."""


def entry_for(spec: str) -> dict[str, Any]:
    prefix, colon, name = spec.partition(":")
    if prefix not in PROVIDERS:
        if colon and prefix != "ft" and not keys.find("OPENAI_BASE_URL"):
            hint = suggestion(prefix, PROVIDERS.keys() - {"ollama"}) or f" For Ollama, write ollama:{spec}."
            raise UsageError(f"There is no provider {prefix!r}.{hint} The providers are {', '.join(PROVIDERS)}.")
        return {"model": spec}
    if not name and prefix not in ("local", "colab"):
        raise UsageError(f"Name one of {prefix}'s models too: {prefix}:NAME.")
    return {"api_type": prefix, "model": name}


def default_entries() -> list[dict[str, Any]]:
    if spec := settings.get("model"):
        return [entry_for(spec)]
    if has_default_list():
        return config_list_from_json()
    if found := keys.find_key(PROVIDERS["openai"]):
        return [{"model": DEFAULT_OPENAI_MODEL, "found_key": found}]
    return [entry_for("local")]


def unsupported_keys(llm_config: Mapping[str, Any]) -> list[str]:
    entries = (llm_config, *(llm_config.get("config_list") or ()))
    unknown = {str(name) for entry in entries for name in entry} - PARAMETERS - _OTHER_KEYS
    has_other_form = any(entry.get("reasoning") not in (*reasoning.LEVELS, None) for entry in entries)
    return sorted(unknown | {"reasoning"} if has_other_form else unknown)


def resolve(llm_config: Mapping[str, Any], notice: Callable[[str], None]) -> Route:
    shared = {name: value for name, value in llm_config.items() if name != "config_list"}
    listed = llm_config.get("config_list")
    if override := settings.get("override"):
        first = shared | (listed[0] if listed else {})
        entries = [{name: first[name] for name in _PORTABLE if name in first} | entry_for(override)]
    elif listed is not None:
        entries = [shared | entry for entry in listed]
    else:
        entries = [shared] if shared.get("model") else [entry | shared for entry in default_entries()]
    if not entries:
        raise UsageError(
            "The config list is empty; perhaps filter_dict matched no entry. "
            "Fix the filter, or use another model with %agent_config override=SPEC."
        )
    if listed is None and not override and not shared.get("model"):
        for name in unsupported_keys({"config_list": entries}):
            if name != "found_key":
                notice(f"{name} in OAI_CONFIG_LIST isn't supported, and is ignored.")
    endpoints = [_endpoint(entry) for entry in entries]
    for endpoint in endpoints:
        if endpoint.provider.name == "local":
            endpoint.fit_embedded(notice)
    return Route(endpoints, entries[0].get("cache_seed", 0))


def _parameters(entry: dict[str, Any]) -> dict[str, Any]:
    parameters = {name: value for name, value in entry.items() if name in PARAMETERS and value is not None}
    if parameters.get("reasoning", "off") not in reasoning.LEVELS:
        del parameters["reasoning"]  # a provider's own form, which `unsupported_keys` reports
    return parameters


def _price(given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    prompt, completion = map(float, given)
    # "12" would unpack as well, and a negative or NaN price would never reach the budget.
    if isinstance(given, str) or not (prompt >= 0 and completion >= 0):
        raise ValueError(given)
    return prompt, completion


def _endpoint(entry: dict[str, Any]) -> Endpoint:
    model, address = entry.get("model"), next((str(entry[name]) for name in _ADDRESS if entry.get(name)), "")
    if not isinstance(model, str) or not (model or entry.get("api_type") in ("local", "colab")):
        raise UsageError('An entry of the config list names no model. Add "model": "NAME" to it.')
    if not entry.get("api_type") and not address and model.partition(":")[0] in PROVIDERS:
        entry = entry | entry_for(model)
    (provider, base_url), parameters = _locate(entry, address), _parameters(entry)
    try:
        endpoint = Endpoint(
            provider,
            entry["model"],
            base_url,
            parameters,
            protect(entry.get("api_key") or ""),
            entry.get("api_version") or "",
            entry.get("default_headers") or {},
            _price(entry.get("price")),
            float(entry.get("timeout") or entry.get("request_timeout") or provider.timeout),
            None if entry.get("max_retries") is None else min(int(entry["max_retries"]), 20),
        )
    except (TypeError, ValueError, LookupError, AttributeError):
        raise UsageError(
            f"The config of {model} has a wrong value. api_key is text, timeout and max_retries are numbers, "
            "and price is [prompt, completion] in dollars for 1,000 tokens."
        ) from None
    if found := entry.get("found_key"):  # asking Colab a second time could take seconds
        endpoint.key = found._replace(value=keys.check_key(*found))
    return endpoint


def _locate(entry: dict[str, Any], address: str) -> tuple[Provider, str]:
    api_type = str(entry.get("api_type") or "").lower()
    if api_type and api_type not in API_TYPES:
        if not address:
            raise UsageError(
                f"The api_type {api_type!r} isn't supported.{suggestion(api_type, API_TYPES)} "
                f"Use one of {', '.join(PROVIDERS)}, or give an OpenAI-compatible base_url."
            )
        return COMPATIBLE, read_address(address, COMPATIBLE)
    provider = API_TYPES[api_type or "openai"]
    if provider.name in ("local", "colab"):
        return provider, ""
    variable = provider.address_variable or f"{provider.name.upper()}_BASE_URL"
    home = found.value if (found := keys.find(variable)) else provider.base_url
    if not (address or home):
        raise UsageError(f"{provider.name} needs an address. Set {variable}, or give base_url in its config.")
    if address and provider.name == "openai" and read_address(address, provider) != read_address(home, provider):
        origin = urlsplit(read_address(address, COMPATIBLE))[:2]
        provider = next((row for row in PROVIDERS.values() if urlsplit(row.base_url)[:2] == origin), COMPATIBLE)
    base_url = read_address(address or home, provider, from_variable=bool(found and not address))
    if provider.name == "openai" and base_url != provider.base_url:
        provider = replace(
            provider, needs_key=False, price_id=None, token_limit="max_tokens", schema_beside_tools=False
        )
    return provider, base_url
