"""ag2's `LLMConfig`, which is an `llm_config` as an object."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, Self

from agent_magics.api import equipment
from agent_magics.api.llm_configs import config_list_from_json, within_blocks
from agent_magics.api.session import the_session
from agent_magics.core.errors import UsageError
from agent_magics.models.config import ADDRESS_KEYS, masked
from agent_magics.models.config_list import filter_config

_OF_ONE_MODEL = ("model", "api_type", "api_key", "api_version", "price", "tags", *ADDRESS_KEYS)


class LLMConfig(Mapping[str, Any]):
    """Takes a dict for each model, or one model's keys as keywords. In its `with` block it is each agent's default."""

    _fields: dict[str, Any]

    def __init__(self, *configs: Mapping[str, Any], config_list: Any = (), **options: Any) -> None:
        listed = [entry for given in (*configs, config_list) for entry in equipment.listed(given) if entry]
        if not all(isinstance(entry, Mapping) for entry in listed):
            raise UsageError('LLMConfig takes a dict for each model, as in LLMConfig({"model": "NAME"}).')
        entries = [dict(entry) for entry in listed]
        if not entries and "model" in options:
            entries = [{key: options.pop(key) for key in _OF_ONE_MODEL if key in options}]
        if not entries:
            raise UsageError('LLMConfig needs a model, as in LLMConfig({"model": "NAME"}).')
        vars(self)["_fields"] = masked({**options, "config_list": entries})

    @classmethod
    def from_json(
        cls,
        *,
        env: str | None = None,
        path: str | os.PathLike[str] | None = None,
        file_location: str | None = None,
        filter_dict: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        if (env is None) == (path is None):
            raise UsageError("from_json takes either env, the name of a variable, or path.")
        return cls(*config_list_from_json(env or path or "", file_location, filter_dict), **options)

    def where(self, *, exclude: bool = False, **wanted: Any) -> Self:
        """Only the models that match. Under an `override` it doesn't matter if none does."""
        entries = filter_config(self["config_list"], wanted, exclude)
        if not (entries or the_session().settings.get("override")):
            raise UsageError(f"No model of this LLMConfig has {wanted!r:.80}. Check the names and the tags.")
        return type(self)(**{**self, "config_list": entries or self["config_list"]})

    def copy(self) -> Self:
        return type(self)(**self)

    def model_dump(self) -> dict[str, Any]:
        return dict(self.copy())

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._fields.update(masked({key: value}))

    __setattr__ = __setitem__

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_fields", ()):
            raise AttributeError(f"This LLMConfig has no {name}.")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __enter__(self) -> Self:
        within_blocks.set((*within_blocks.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        within_blocks.set(within_blocks.get()[:-1])

    def __repr__(self) -> str:
        return f"LLMConfig({', '.join(f'{key}={value!r}' for key, value in self.items())})"
