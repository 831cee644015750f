"""Reads `OAI_CONFIG_LIST`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_magics.core import limits
from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.core.files import read_text
from agent_magics.models import keys
from agent_magics.models.config import ADDRESS_KEYS, masked
from agent_magics.models.config_files import CONFIG_LIST, file_of, from_file, is_foreign

_STRING_OR_HASH = re.compile(r"""\"(?:\\.|[^\"\\\n])*\"|'(?:\\.|[^'\\\n])*'|//.*|/\*.*?\*/|#.*""")
_EXAMPLE = '[{"model": "NAME", "api_key": "KEY"}]'


def read_config_list(
    name: str, folder: Path, filter_dict: Mapping[str, Any] | None, override: str | None
) -> list[dict[str, Any]]:
    """Loads and filters a config list. If it is missing or empty, the `override` model, if any, stands in for it."""
    try:
        entries = filter_config(_load(name, folder), filter_dict)
    except MissingFileError:
        if not override:
            raise
        entries = []
    return entries or ([{"model": override}] if override else [])


def filter_config(
    config_list: list[dict[str, Any]], filter_dict: Mapping[str, Any] | None, exclude: bool = False
) -> list[dict[str, Any]]:
    """Picks entries from a config list.

    Args:
        config_list: The entries, each a dict such as `{"model": "NAME"}`.
        filter_dict: An entry is kept if, for every key here, it has one of the listed values.
        exclude: Keep the other entries instead.
    """

    def listed(value: Any) -> list[Any]:
        return list(value) if isinstance(value, list | tuple | set) else [value]

    def matches(entry: dict[str, Any]) -> bool:
        return all(
            any(value in listed(wanted) for value in listed(entry.get(key)))
            for key, wanted in (filter_dict or {}).items()
        )

    return [entry for entry in config_list if not filter_dict or matches(entry) != exclude]


def has_default_list() -> bool:
    path = Path(CONFIG_LIST)
    return (path.is_file() and not is_foreign(path)) or bool(keys.find(CONFIG_LIST))


def _load(name: str, folder: Path) -> list[dict[str, Any]]:
    if "{" in name:
        raise UsageError("config_list_from_json takes the name of a file or a variable, not the JSON itself.")
    variable = keys.find(name)
    if variable and (variable.value[0] == "[" or "{" in variable.value):
        if len(variable.value) > limits.CONFIG_BYTES:
            raise UsageError(f"{variable.origin} is over the limit of {limits.CONFIG_BYTES:,} characters.")
        return _parse(variable.value, variable.origin, file_of(variable.value))
    path = Path(variable.value) if variable else folder / name
    if not os.path.exists(path):
        if variable:
            raise MissingFileError(f"{variable.origin} is neither JSON nor a file's path. Set it to {_EXAMPLE}.")
        misnamed = next((other for end in (".txt", ".json") if (other := Path(f"{path}{end}")).exists()), None)
        fix = f"Rename {misnamed} to {path}." if misnamed else f"Create it with {_EXAMPLE}."
        raise MissingFileError(f"There is no file or variable {path}. {fix} To need none: %agent_config override=local")
    return _parse(read_text(path, limits.CONFIG_BYTES), str(path), path)


def _parse(text: str, origin: str, file: Path | None) -> list[dict[str, Any]]:
    entries = _decode(text, origin)
    if isinstance(entries, dict):
        entries = entries.get("config_list", [entries])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise UsageError(f"{origin} must hold a list of entries, like {_EXAMPLE}.")
    return [masked(_marked(entry, file)) for entry in entries]


def _marked(entry: dict[str, Any], file: Path | None) -> dict[str, Any]:
    """The entry, with its addresses, key and headers marked as coming from `file`."""
    marked = {name: from_file(str(entry[name]), file) for name in ADDRESS_KEYS if entry.get(name)}
    if isinstance(key := entry.get("api_key"), str):
        marked["api_key"] = from_file(key, file)
    if isinstance(headers := entry.get("default_headers"), dict):
        return entry | marked | {"default_headers": {name: from_file(str(one), file) for name, one in headers.items()}}
    return entry | marked


def _decode(text: str, origin: str) -> Any:
    import json5

    # Strip # comments. JSON5 handles the other kinds itself.
    text = _STRING_OR_HASH.sub(lambda found: "" if found[0][0] == "#" else found[0], re.sub(r"\r\n?", "\n", text))
    if not text.strip():
        raise UsageError(f"{origin} is empty. Fill it in, like {_EXAMPLE}.")
    try:
        return json5.loads(text, allow_duplicate_keys=False)
    except RecursionError:
        raise UsageError(f"{origin} is nested too deeply. Write it like {_EXAMPLE}.") from None
    except ValueError as error:
        if repeated := re.match(r'Duplicate key "(\w+)"', str(error)):
            line = _line_of_repeat(text, repeated[1])
            raise UsageError(f"{origin}, line {line}: an entry has {repeated[1]} twice. Remove one.") from None
        # Take only the position from the parser's message, which may quote a key.
        place = re.match(r"<string>:(\d+) .*column (\d+)", str(error), re.S)
        line, column = (int(place[1]), int(place[2])) if place else (1, 1)
    typed = [*text.split("\n"), ""][line - 1]
    if any(quote in typed for quote in "“”‘’"):
        fix = "Replace its curly quotes with straight ones."
    elif typed.lstrip().startswith("```"):
        fix = "Remove the lines that start with ```, which came along from the page it was copied from."
    else:
        fix = f"Check the commas, quotes and brackets there and just before, against {_EXAMPLE}."
    raise UsageError(f"{origin}, line {line}, column {column} can't be read as JSON. {fix}")


def _line_of_repeat(text: str, key: str) -> int:
    repeat = re.search(rf"\b{key}\b[\"']?\s*:[^{{}}]*?\b({key})\b[\"']?\s*:", text)
    return text.count("\n", 0, repeat.start(1)) + 1 if repeat else 1
