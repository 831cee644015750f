"""Turns a model spec or an `llm_config` into the endpoints to try, in order."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from agent_magics.core.errors import UsageError, suggestion
from agent_magics.core.events import Caller
from agent_magics.core.settings import Settings
from agent_magics.models import class_tokens, config_files, key_rule, keys, reasoning
from agent_magics.models.addresses import base_url as read_address
from agent_magics.models.config import ADDRESS_KEYS, PARAMETERS, ModelSettings, is_secret
from agent_magics.models.config_files import CONFIG_LIST, as_key, file_of, from_file
from agent_magics.models.config_list import has_default_list, read_config_list
from agent_magics.models.local import catalogue, servers
from agent_magics.models.providers import (
    API_TYPES,
    BLIND_MODELS,
    CLASS,
    COMPATIBLE,
    DEFAULT_OPENAI_MODEL,
    MODEL_RULES,
    PROVIDERS,
    SCRIPT,
    ModelRule,
    Provider,
)
from agent_magics.models.scripted import Script

Unsupported: TypeAlias = set[str]
"""The parts of a request that a server has rejected: names of fields, REASONING, PICTURES, or "wire:NAME"."""
_OTHER_NAMES = {"seed": "random_seed", "stop": "stop_sequences"}
REASONING, PICTURES = "reasoning", "pictures"
TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
WIRE_NAMES = ("chat", "responses", "anthropic")
# Parameters that suit any model, and so are kept when the model is overridden.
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
    timeout: float = 600
    max_retries: int | None = None
    wire: str | None = None
    """The protocol, if the config names one."""
    script: Script | None = None
    refused: Unsupported = field(default_factory=set)
    context_tokens: int | None = None
    """The size of the model's context. None until the server has been asked, and 0 if it didn't say."""
    price_if_unknown: tuple[float, float] | None = None
    """The `price` setting, used when no other price is known."""
    note: str = ""
    """A notice to show the person before the first request."""
    varied: Collection[str] = ()
    """The options that an experiment compares, so that no request may go without them."""
    stands_in_for: str = ""
    """The embedded model that was asked for, if this one is its fallback."""
    _refusal: str | None = None

    @property
    def label(self) -> str:
        is_plain = self.provider.name in ("openai", COMPATIBLE.name, SCRIPT.name)
        return self.model if is_plain else f"{self.provider.name}:{self.model}".rstrip(":")

    @property
    def is_free(self) -> bool:
        return self.provider.free and not self.price

    @functools.cached_property
    def key(self) -> keys.Found | None:
        """The API key. Looked up only when a request is really sent, so cached and replayed chats need none."""
        if self.provider is CLASS and not self.given_key:
            return class_tokens.token_for(self.base_url)
        found = keys.given(self.given_key) if self.given_key else keys.find_key(self.provider, self.base_url)
        if not found and self.provider.needs_key:
            raise keys.missing_key(self.provider)
        return found and keys.checked(found)

    @property
    def all_keys(self) -> list[keys.Found]:
        """Its key, and any in its headers."""
        in_headers = (keys.given(value) for name, value in self.headers.items() if is_secret(name))
        return [*filter(None, [self.key]), *in_headers]

    def key_to_send(self, caller: Caller) -> str:
        """The API key, or "". Raises UsageError if a key may not go to this address. The person is asked only once."""
        if self._refusal is None:
            try:
                key_rule.check_keys(self.all_keys, self.base_url, self.provider, caller)
                self._refusal = ""
            except UsageError as refusal:
                self._refusal = str(refusal)
        if self._refusal:
            raise UsageError(self._refusal)
        return self.key.value if self.key else ""

    @property
    def rule(self) -> ModelRule | None:
        return next((rule for rule in MODEL_RULES if rule.names.match(self.model)), None)

    @property
    def reasoning_level(self) -> str | None:
        level: str | None = self.parameters.get("reasoning", self.provider.defaults.get("reasoning"))
        return None if REASONING in self.refused else level

    @property
    def sees(self) -> bool:
        """Whether to send the model pictures. True unless it is known to be text-only, or its server refused one."""
        if self.provider.name == "local":
            return self.model == catalogue.VISION
        return not (self.provider.name == "colab" or PICTURES in self.refused or BLIND_MODELS.match(self.model))

    def options(self) -> dict[str, Any]:
        """The config's parameters that the provider and the model take, under their names in an `llm_config`."""
        rule = self.rule
        left_out = {"reasoning", "extra_body", *self.provider.refuses, *(rule.refuses if rule else ())}
        given = {**self.provider.defaults, **self.parameters}
        return {name: value for name, value in given.items() if name not in left_out}

    def left_out(self, lacks: Collection[str] = ()) -> list[str]:
        """The config's parameters that aren't sent, such as those the protocol `lacks`. Raises if one is varied."""
        sent = {REASONING, "extra_body", *self.options()} - {*lacks} - {*self.provider.refuses}
        refused = self.refused.difference(TOKEN_LIMITS)  # the limit then goes by its other name
        names = [name for name in self.parameters if name not in sent or {name, _OTHER_NAMES.get(name)} & refused]
        for name in (name.replace("_", "-") for name in names if name in self.varied):
            raise UsageError(
                f"{self.label} doesn't take {name}, so --vary would compare it with itself. "
                "Vary something else, or name another model."
            )
        return names

    def protocols(self, *, has_tools: bool) -> list[str]:
        """The protocols that may still serve, best first. Never empty."""
        if self.wire:
            return [self.wire]
        thinks = self.reasoning_level not in (None, "off") or self.parameters.get("reasoning_effort", "none") != "none"
        needs = {"always": True, "for tools": has_tools, "for tools with reasoning": has_tools and thinks}
        rule = self.rule if self.provider.has_responses and not self.api_version[:1].isdigit() else None
        best = "responses" if rule and needs.get(rule.needs_responses) else self.provider.wire
        others = dict.fromkeys((best, "chat", "responses"))
        return [wire for wire in others if f"wire:{wire}" not in self.refused] or [best]

    def identity(self) -> list[Any]:
        """Identifies the endpoint in the reply cache's key, so it is part of that format."""
        model = catalogue.cache_name(self.model) if self.provider.name == "local" else self.model
        return [self.provider.name, model, self.base_url, self.parameters]

    def fit_embedded(self, notice: Callable[[str], None], has_tools: bool = False) -> None:
        """Updates the endpoint with what is known so far of the embedded model: fallback, reply limit, tool support."""
        if note := servers.fallback_note(self.model):
            notice(note)
            self.stands_in_for, self.model = self.label, catalogue.FALLBACK
        model, row = catalogue.MODELS.get(self.model, catalogue.MODELS[catalogue.DEFAULT]), PROVIDERS["local"]
        defaults = {**row.defaults, "max_tokens": model.reply_tokens}
        self.provider = replace(row, defaults=defaults, tools="native" if has_tools else row.tools)


@dataclass(frozen=True)
class FallbackChain:
    endpoints: list[Endpoint]
    cache_seed: Any
    """The config's `cache_seed`. None turns the cache off."""

    @property
    def is_scripted(self) -> bool:
        return any(endpoint.script for endpoint in self.endpoints)

    @property
    def is_free(self) -> bool:
        return all(endpoint.is_free for endpoint in self.endpoints)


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


def embedded_name(spec: str) -> str | None:
    """What follows `local:`, if the spec names an embedded model."""
    provider, _, name = spec.partition(":")
    return name if provider == "local" else None


def _default_entries(settings: Settings, notice: Callable[[str], None]) -> list[dict[str, Any]]:
    if spec := settings.get("model"):
        return [entry_for(spec)]
    if has_default_list():
        entries = read_config_list(CONFIG_LIST, Path(), None, None)
        for name in ModelSettings(entries=tuple(entries)).unsupported_keys():
            notice(f"{name} in OAI_CONFIG_LIST isn't supported, and is ignored.")
        return entries
    if found := keys.find_key(PROVIDERS["openai"]):
        return [{"model": DEFAULT_OPENAI_MODEL, "found_key": found}]
    return [entry_for("local")]


def default_label(settings: Settings) -> str:
    """The model of agents that name none."""
    return ", then ".join(endpoint_for(entry).label for entry in _default_entries(settings, lambda note: None))


def _on_other_model(model: ModelSettings, spec: str) -> dict[str, Any]:
    """The entry of a model that replaces this one. It keeps only portable parameters, never the key or address."""
    return {name: model.first[name] for name in _PORTABLE if name in model.first} | entry_for(spec)


def resolve(
    model: ModelSettings,
    settings: Settings,
    notice: Callable[[str], None],
    unsupported: dict[str, Unsupported] | None = None,
    varied: Mapping[str, Any] | None = None,
) -> FallbackChain:
    """Builds the fallback chain. `unsupported` keeps what each endpoint rejects; `varied` has experiment options."""
    for note in config_files.notes_on_ignored():
        notice(note)
    options = dict(varied or {})
    if spec := options.pop("model", None):
        model = ModelSettings(_on_other_model(model, str(spec)))
    entries = _entries(model.with_options(**options), settings, notice)
    if not entries:
        raise UsageError(
            "The config list is empty; perhaps filter_dict matched no entry. "
            "Fix the filter, or use another model with %agent_config override=SPEC."
        )
    endpoints = [endpoint_for(entry) for entry in entries]
    for endpoint in endpoints:
        endpoint.price_if_unknown, endpoint.varied = settings.get("price"), tuple(varied or ())
        if endpoint.provider.name == "local":
            endpoint.fit_embedded(notice)
        if unsupported is not None:
            endpoint.refused = unsupported.setdefault(
                json.dumps([endpoint.identity(), endpoint.wire], default=str), set()
            )
    return FallbackChain(endpoints, entries[0].get("cache_seed", 0))


def _entries(model: ModelSettings, settings: Settings, notice: Callable[[str], None]) -> list[dict[str, Any]]:
    if (override := settings.get("override")) and "script" not in model.first:
        return [_on_other_model(model, override)]
    if model.entries is not None:
        return [{**model.shared, **entry} for entry in model.entries]
    if model.shared.get("model"):
        return [dict(model.shared)]
    return [{**entry, **model.shared} for entry in _default_entries(settings, notice)]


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


def _wire(entry: dict[str, Any]) -> str | None:
    wire = entry.get("wire") or ("responses" if str(entry.get("api_type")).lower() == "responses" else None)
    if wire is not None and wire not in WIRE_NAMES:
        hint = suggestion(str(wire), WIRE_NAMES)
        raise UsageError(f"There is no wire {wire!r:.40}.{hint} The wires are {', '.join(WIRE_NAMES)}.")
    return wire


def endpoint_for(entry: dict[str, Any]) -> Endpoint:
    if isinstance(script := entry.get("script"), Script):
        return Endpoint(SCRIPT, SCRIPT.name, parameters=_parameters(entry), script=script)
    model, address = entry.get("model"), next((entry[name] for name in ADDRESS_KEYS if entry.get(name)), "")
    address = from_file(str(address), file_of(address))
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
            as_key(entry.get("api_key") or ""),
            entry.get("api_version") or "",
            dict(entry.get("default_headers") or {}),
            _price(entry.get("price")),
            float(entry.get("timeout") or entry.get("request_timeout") or provider.timeout),
            None if entry.get("max_retries") is None else min(int(entry["max_retries"]), 20),
        )
    except (TypeError, ValueError, LookupError, AttributeError):
        raise UsageError(
            f"The config of {model} has a wrong value. api_key is text, timeout and max_retries are numbers, "
            "and price is [prompt, completion] in dollars for 1,000 tokens."
        ) from None
    endpoint.wire = _wire(entry) if base_url else "chat"
    if found := entry.get("found_key"):
        endpoint.note = (
            f"No model is named, and there is {found.origin}, so the chat uses OpenAI's {model}, which is paid. "
            "For a free one: %agent_config model=local"
        )
        # Reuse OpenAI's key where a look-up would find the same, since asking Colab a second time could take seconds.
        if provider.name == "openai" and not (endpoint.given_key or file_of(base_url)):
            endpoint.key = keys.checked(found)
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
    found = keys.find(variable) if provider.name == "openai" or not address else None
    home = found.value if found else provider.base_url
    if not (address or home) and provider is CLASS:
        raise UsageError("You haven't joined a class. Run %agent_join with the address that your teacher gave you.")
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
