"""Reads an `llm_config` into frozen settings. Outside this package, nothing looks inside one."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from agent_magics.core.errors import UsageError
from agent_magics.core.ids import digest
from agent_magics.core.json_text import as_json
from agent_magics.core.redaction import SECRET_NAME
from agent_magics.models import reasoning
from agent_magics.models.config_files import as_key

LlmConfig: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | Literal[False] | None
PARAMETERS = {
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "stop", "seed", "user"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "reasoning", "reasoning_effort", "verbosity"),
    *("tool_choice", "parallel_tool_calls", "extra_body"),
}
_FLAGGED = ("temperature", "max_tokens", "reasoning")
ADDRESS_KEYS = ("base_url", "api_base", "azure_endpoint", "client_host")
_OTHER_KEYS = {
    *("model", "api_key", "api_type", "api_version", "price", "timeout", "request_timeout", "max_retries", "wire"),
    *("cache_seed", "config_list", "tools", "response_format", "stream", "tags", "default_headers", "script"),
    *ADDRESS_KEYS,
}


@dataclass(frozen=True)
class ModelSettings:
    shared: Mapping[str, Any] = field(default_factory=dict)
    """Settings common to all the entries. If there are no entries, the only model's settings."""
    entries: tuple[Mapping[str, Any], ...] | None = None
    """The models to try, in order."""
    tools: tuple[Mapping[str, Any], ...] = ()
    """The schemas of tools that the model is offered."""
    response_format: Any = None

    @property
    def first(self) -> dict[str, Any]:
        """All the settings of the first model."""
        return {**self.shared, **(self.entries[0] if self.entries else {})}

    @property
    def spec(self) -> str:
        """The first model, as `--model` would name it. Empty if the default model is meant."""
        return ":".join(str(part) for part in map(self.first.get, ("api_type", "model")) if part)

    @property
    def reasoning(self) -> str | None:
        level: str | None = self.shared.get("reasoning")
        return level

    @property
    def tool_names(self) -> list[str]:
        return [tool_name(tool) for tool in self.tools]

    @property
    def forced_tools(self) -> list[str]:
        """The names of the tools that a `tool_choice` forces."""
        choices = [one.get("tool_choice") for one in (self.shared, *(self.entries or ()))]
        return [tool_name(choice) for choice in choices if isinstance(choice, Mapping) and "function" in choice]

    @functools.cached_property
    def chosen_options(self) -> dict[str, Any]:
        """What the user has set for the first model, by the flags of `%%agent`. One that isn't set is None."""
        first = self.first
        flags = {f"--{name.replace('_', '-')}": first.get(name) for name in _FLAGGED}
        others = {name: first[name] for name in sorted(PARAMETERS.difference(_FLAGGED) & first.keys())}
        return {"--model": self.spec or None, **flags, "llm_config": digest(as_json(others), 8) if others else None}

    def for_chairing(self) -> ModelSettings:
        """The same model, for choosing speakers and summarising, where one member's limits and tools don't apply."""
        shared = {name: value for name, value in self.shared.items() if name != "max_tokens"}
        return ModelSettings(shared, self.entries)

    def with_options(self, **options: Any) -> ModelSettings:
        """A copy with these options, which override each entry's own. Options that are None are ignored."""
        given = {name: value for name, value in options.items() if value is not None}
        schema = given.pop("response_format", self.response_format)
        entries = self.entries and tuple({**entry, **given} for entry in self.entries)
        return replace(self, shared={**self.shared, **given}, entries=entries, response_format=schema)

    def under(self, other: ModelSettings) -> ModelSettings:
        """A copy in which everything that `other` sets overrides these settings."""
        entries = other.entries or (self.entries and tuple({**entry, **other.shared} for entry in self.entries))
        schema = other.response_format or self.response_format
        return ModelSettings({**self.shared, **other.shared}, entries, other.tools or self.tools, schema)

    def unsupported_keys(self) -> list[str]:
        entries = (self.shared, *(self.entries or ()))
        unknown = {str(name) for entry in entries for name in entry} - PARAMETERS - _OTHER_KEYS
        has_other_form = any(entry.get("reasoning") not in (*reasoning.LEVELS, None) for entry in entries)
        return sorted(unknown | {"reasoning"} if has_other_form else unknown)

    def as_llm_config(self) -> dict[str, Any]:
        optional = {"config_list": self.entries, "tools": self.tools or None, "response_format": self.response_format}
        config: dict[str, Any] = masked(
            {**self.shared, **{key: one for key, one in optional.items() if one is not None}}
        )
        return config


def tool_name(schema: Mapping[str, Any]) -> str:
    return str(schema["function"]["name"])


@functools.lru_cache(maxsize=512)
def is_secret(name: str) -> bool:
    """Whether a config field or a header of this name holds a secret."""
    return bool(SECRET_NAME.search(name)) or name.lower().endswith(("authorization", "-key", "cookie"))


def masked(config: Any) -> Any:
    """A copy of an `llm_config` whose keys don't show in its repr."""
    if isinstance(config, list | tuple):
        return [masked(item) for item in config]
    if not isinstance(config, Mapping):
        return config
    return {
        name: as_key(value) if isinstance(value, str) and is_secret(str(name)) else masked(value)
        for name, value in config.items()
    }


def parse(llm_config: Any) -> ModelSettings | None:
    """Parses an `llm_config`. Returns None for `False` or `None`, which mean no model."""
    if llm_config is None or llm_config is False:
        return None
    shared = masked({"config_list": llm_config} if isinstance(llm_config, list) else llm_config)
    entries = shared.pop("config_list", None) if isinstance(shared, dict) else ""
    entries = [entries] if isinstance(entries, dict) else entries
    if not (entries is None or (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries))):
        raise UsageError('llm_config must be False or a dict, like {"model": "NAME"} or {"config_list": [{...}]}.')
    functions = [{"type": "function", "function": one} for one in shared.pop("functions", None) or ()]
    tools = (*functions, *(shared.pop("tools", None) or ()))
    if not all(
        isinstance(tool, dict) and isinstance(tool.get("function"), dict) and "name" in tool["function"]
        for tool in tools
    ):
        raise UsageError(
            '"tools" and "functions" in llm_config hold schemas. To add a function, use register_function.'
        )
    tools = tuple({tool_name(tool): tool for tool in tools}.values())
    formats = [entry.pop("response_format", None) for entry in (shared, *(entries or ()))]
    wanted = next((one for one in formats if one), None)
    return ModelSettings(
        shared, None if entries is None else tuple(entries), tools, None if wanted == {"type": "text"} else wanted
    )


class EditableConfig:
    """An agent's `llm_config` as a dict that users may change at any time. It is read again only when they have."""

    def __init__(self, llm_config: Any) -> None:
        self._settings = parse(llm_config)
        is_dict = isinstance(llm_config, Mapping) and not isinstance(llm_config.get("config_list"), Mapping)
        self.value: Any = masked(llm_config) if is_dict else self._settings.as_llm_config() if self._settings else False
        self._as_read = masked(self.value)

    @property
    def settings(self) -> ModelSettings | None:
        if self.value != self._as_read:
            self._settings, self._as_read = parse(self.value), masked(self.value)
        return self._settings

    def set_tool(self, name: str, schema: Mapping[str, Any] | None) -> None:
        """Adds or replaces a tool, or removes it if `schema` is None."""
        assert self.settings
        self.value = self.value if isinstance(self.value, dict) else self.settings.as_llm_config()
        tools = {tool_name(tool): tool for tool in self.settings.tools} | {name: schema}
        self.value["tools"] = list(filter(None, tools.values()))
        if self.value.get("functions"):
            self.value["functions"] = [one for one in self.value["functions"] if one["name"] != name]
