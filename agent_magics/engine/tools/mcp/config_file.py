"""Finds the servers in a config of MCP servers, in the forms that other programs write."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_magics import limits
from agent_magics.errors import UsageError, one_line
from agent_magics.files import read_text
from agent_magics.redaction import clean

SUFFIXES = (".json", ".jsonc", ".toml")
_EXAMPLE = '{"mcpServers": {"time": {"command": "mcp-server-time"}}}'
_PLACES = ("mcpServers", "servers", "mcp_servers", "mcp.servers", "mcp")
_ONLY_THESE = ("mcp.allowed", "allowMCPServers", "enabledMcpjsonServers")
_NOT_THESE = ("mcp.excluded", "excludeMCPServers", "disabledMcpjsonServers", "disabledMcpServers")
# A program's settings file holds much that doesn't concern its servers. These keys may.
_MAY_RESTRICT = re.compile(
    r"permissions?|sandbox|polic(y|ies)\w*|tools|admin|projects|"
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
    found = next((one for one in (_at(config, place) for place in _PLACES) if _is_table(one)), None)
    if found is None:
        raise UsageError(f"{where} names no MCP server. It should look like {_EXAMPLE}.")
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


def _is_table(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(isinstance(entry, Mapping) for entry in value.values())


def _says_something(key: str, value: Any) -> bool:
    """An empty list of what is allowed allows nothing."""
    if key == "projects" and isinstance(value, Mapping):
        return any(_at(project, name) for project in value.values() for name in _NOT_THESE)
    if key == "tools" and isinstance(value, Mapping):
        return any(one is not True for one in value.values())
    return bool(value) or (value == [] and key.lower().startswith(("allow", "enabled", "include", "core")))
