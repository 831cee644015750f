"""Ways to build an `llm_config`: as ag2's object, or from keys in files and variables. None changes the environment."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from agent_magics.api import equipment
from agent_magics.api.llm_configs import config_list_from_json, within_blocks
from agent_magics.api.session import notify, the_session
from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.files import read_text
from agent_magics.models import keys
from agent_magics.models.config import ADDRESS_KEYS, masked
from agent_magics.models.config_files import as_key, dotenv_value, file_of, from_file
from agent_magics.models.config_list import filter_config

ConfigList = list[dict[str, Any]]
_AZURE_VERSION = "2024-02-01"
_MAY_NAME_VARIABLE = ("base_url", "api_type", "api_version")
_USUAL_MODELS = ("gpt-4", "gpt-3.5-turbo")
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


def get_config_list(
    api_keys: Sequence[str],
    base_urls: Sequence[str] | None = None,
    api_type: str | None = None,
    api_version: str | None = None,
) -> ConfigList:
    """An entry for each key that isn't blank."""
    if isinstance(api_keys, str) or (base_urls is not None and len(base_urls) != len(api_keys)):
        raise UsageError("api_keys is a list, and base_urls, if it is given, has one address for each key.")
    entries = [
        {"api_key": as_key(key), "base_url": address, "api_type": api_type, "api_version": api_version}
        for key, address in zip(api_keys, base_urls or [""] * len(api_keys), strict=True)
        if key.strip()
    ]
    return [{name: value for name, value in entry.items() if value} for entry in entries]


def config_list_openai_aoai(
    key_file_path: str | os.PathLike[str] | None = ".",
    openai_api_key_file: str | None = "key_openai.txt",
    aoai_api_key_file: str | None = "key_aoai.txt",
    openai_api_base_file: str | None = "base_openai.txt",
    aoai_api_base_file: str | None = "base_aoai.txt",
    exclude: str | None = None,
) -> ConfigList:
    """Each file holds a key or an address on each line. Where one is missing, the usual variable is read."""

    def lines(file: str | None, variable: str) -> list[str]:
        path = Path(key_file_path, file) if key_file_path is not None and file else None
        text = from_file(read_text(path, limits.CONFIG_BYTES), path) if path and path.is_file() else _variable(variable)
        return [from_file(line, file_of(text)) for line in text.split()]

    entries: ConfigList = []
    if exclude != "openai":
        addresses = lines(openai_api_base_file, "OPENAI_API_BASE")
        found = lines(openai_api_key_file, "OPENAI_API_KEY")
        entries += get_config_list(found, addresses or None) if found else []
    if exclude != "aoai" and (found := lines(aoai_api_key_file, "AZURE_OPENAI_API_KEY")):
        entries += get_config_list(
            found, lines(aoai_api_base_file, "AZURE_OPENAI_API_BASE") or None, "azure", _AZURE_VERSION
        )
    return _or_override(entries)


def config_list_from_models(
    key_file_path: str | os.PathLike[str] | None = ".",
    openai_api_key_file: str | None = "key_openai.txt",
    aoai_api_key_file: str | None = "key_aoai.txt",
    aoai_api_base_file: str | None = "base_aoai.txt",
    exclude: str | None = None,
    model_list: Sequence[str] | None = None,
) -> ConfigList:
    entries = config_list_openai_aoai(
        key_file_path, openai_api_key_file, aoai_api_key_file, aoai_api_base_file=aoai_api_base_file, exclude=exclude
    )
    return [{**entry, "model": model} for model in model_list for entry in entries] if model_list else entries


def config_list_gpt4_gpt35(*arguments: Any, **options: Any) -> ConfigList:
    return config_list_from_models(*arguments, **options, model_list=_USUAL_MODELS)  # type: ignore[misc]


def config_list_from_dotenv(
    dotenv_file_path: str | os.PathLike[str] | None = None,
    model_api_key_map: Mapping[str, str | Mapping[str, Any]] | None = None,
    filter_dict: Mapping[str, Any] | None = None,
) -> ConfigList:
    """The map gives each model the name of its key's variable, or a dict with that as "api_key_env_var"."""
    path = Path(dotenv_file_path or "")
    if dotenv_file_path and not path.is_file():
        notify(f"There is no file {dotenv_file_path}, so keys are looked for in the usual places.")
    in_file = path if path.is_file() else None
    given = dict(model_api_key_map or {})
    entries, lacking = [], []
    for model, wanted in (given | {name: "OPENAI_API_KEY" for name in _USUAL_MODELS if name not in given}).items():
        fields = {"api_key_env_var": wanted} if isinstance(wanted, str) else dict(wanted)
        variable = fields.pop("api_key_env_var", "OPENAI_API_KEY")
        if key := _variable(variable, in_file):
            filled = fields | {
                name: _variable(fields[name], in_file) or fields[name]
                for name in _MAY_NAME_VARIABLE
                if fields.get(name)
            }
            filled = {name: value for name, value in filled.items() if value is not None}
            entries.append({"api_key": as_key(key), **filled, "model": model})
        elif model in given or not given:
            lacking.append(variable)
    if lacking:
        names = ", ".join(dict.fromkeys(lacking))
        notify(f"{names} is neither set nor in {dotenv_file_path or '.env'}, so its models are left out of the list.")
    return _or_override(filter_config(entries, filter_dict))


def _variable(name: str, file: Path | None = None) -> str:
    named = os.environ.get(name, "").strip() or (dotenv_value(file, name) if file else "")
    return named or (found.value if (found := keys.find(name)) else "")


def _or_override(entries: ConfigList) -> ConfigList:
    override = the_session().settings.get("override")
    return entries or ([{"model": override}] if override else [])
