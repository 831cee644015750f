"""Finds the servers in a config of MCP servers, in the forms that other programs write."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_magics.core import limits
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.files import read_text
from agent_magics.core.redaction import clean

SUFFIXES = (".json", ".jsonc", ".toml")
_EXAMPLE = '{"mcpServers": {"time": {"command": "mcp-server-time"}}}'
_PLACES = ("mcpServers", "servers", "mcp_servers", "mcp.servers")
_ONLY_THESE = ("mcp.allowed", "allowMCPServers", "enabledMcpjsonServers")
_NOT_THESE = ("mcp.excluded", "excludeMCPServers", "disabledMcpjsonServers", "disabledMcpServers")
# A program's settings file holds much that doesn't concern its servers. These keys may.
_MAY_RESTRICT = re.compile(
    r"permissions?|sandbox|polic(y|ies)\w*|tools|admin|projects|(en|dis)abled|"
    r"(allow|den[yi]|disable|enabled|exclude|include|block|core)\w*(mcp|server|tool)\w*",
    re.I,
)


def read(path: Path) -> Any:
    import json5

    text, is_toml = read_text(path, limits.CONFIG_BYTES), path.suffix.lower() == ".toml"
    try:
        return tomllib.loads(text) if is_toml else json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as error:
        why = one_line(clean(str(error)), 100).replace("<string>:", "line ")
        problem = f"isn't TOML ({why})" if is_toml else f"isn't JSON ({why}). It should look like {_EXAMPLE}"
        raise UsageError(f"{path} {problem}.") from None


def workspace_of(path: Path, home: Path) -> Path:
    """The project of a file such as .vscode/mcp.json or .mcp.json. For any other file it is `home`."""
    path = path.parent.resolve() / path.name
    project = path.parent.parent if path.parent.name.startswith(".") else path.parent if path.name[0] == "." else home
    return home if project == Path.home().resolve() else project


def entries(config: Any, where: str) -> dict[str, Mapping[str, Any]]:
    """Each server's entry by its name, less those that the config's own lists leave out."""
    found = _table(config, where)
    for key, value in config.items():
        if key not in (*_ONLY_THESE, *_NOT_THESE) and _MAY_RESTRICT.fullmatch(str(key)) and _says_something(key, value):
            raise UsageError(
                f'{where} has "{key}", which may limit its MCP servers and can\'t be applied here. Copy the servers '
                'into a file of their own, and limit them with "excludeTools" or --confirm.'
            )
    names = set(found)
    for key in (*_ONLY_THESE, *_NOT_THESE):
        if (listed := _at(config, key)) is not None:
            if not (isinstance(listed, list | tuple) and all(isinstance(name, str) for name in listed)):
                raise UsageError(f'In {where}, "{key}" must be a list of the names of servers.')
            names = names & set(listed) if key in _ONLY_THESE else names - set(listed)
    return {clean(str(name)): entry for name, entry in found.items() if name in names}


def _at(config: Any, place: str) -> Any:
    for key in place.split("."):
        config = config.get(key) if isinstance(config, Mapping) else None
    return config


def _table(config: Any, where: str) -> dict[str, Mapping[str, Any]]:
    places = [place for place in _PLACES if _at(config, place)]
    if len(places) > 1:
        raise UsageError(f'{where} has servers under both "{places[0]}" and "{places[1]}". Put them all under one.')
    table = _at(config, places[0] if places else "mcp")
    if not (isinstance(table, Mapping) and any(isinstance(entry, Mapping) for entry in table.values())):
        raise UsageError(f"{where} names no MCP server. It should look like {_EXAMPLE}.")
    for name, entry in table.items():
        if not (isinstance(entry, Mapping | None) or str(name).startswith(("_", "$", "//", "#"))):  # or a comment
            raise UsageError(clean(f"In {where}, {name!r:.60} is no server. The file should look like {_EXAMPLE}."))
    return {name: entry for name, entry in table.items() if isinstance(entry, Mapping)}


def _says_something(key: str, value: Any) -> bool:
    """Whether a key's value restricts anything. An empty allow list does: it allows nothing."""
    if key == "enabled":
        return value is not True
    if key == "projects" and isinstance(value, Mapping):
        return any(_at(project, name) for project in value.values() for name in _NOT_THESE)
    if key == "tools" and isinstance(value, Mapping):
        return any(one is not True for one in value.values())
    return bool(value) or (value == [] and key.lower().startswith(("allow", "enabled", "include", "core")))
