"""Reads what `--mcp` names: a command, an address, or a file of servers in a form that other programs write.

No file is read unless named.
"""

from __future__ import annotations

import os
import re
import shlex
import tomllib
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from agent_magics.core import limits
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.files import read_text
from agent_magics.core.redaction import clean
from agent_magics.tools.mcp.entry import Entry, Server, mask_as_written

Given: TypeAlias = str | Mapping[str, Any]
"""An `--mcp` value. In Python it may also be a dict, in the form of the config file."""
_LAUNCHERS = re.compile(r"-.*|python[\d.]*|py|uvx?|npx|node|pipx|docker|deno|bunx?|run|tool", re.I)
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


def _is_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _is_file(text: str, home: Path) -> bool:
    is_named = text.lower().endswith((".json", ".jsonc", ".toml")) and not _is_address(text)
    return is_named and (len(text.split()) == 1 or os.path.isfile(home / os.path.expanduser(text)))


def label(given: Given, home: Path) -> str:
    """A display name for an `--mcp` value. It reads no file, and omits arguments, which may hold a secret."""
    if isinstance(given, str) and _is_file(given, home):
        return Path(given).name
    return ", ".join(_entries(_entry_of(given) if isinstance(given, str) else given, "mcp"))


def servers_in(given: Given, home: Path) -> list[Server]:
    if not isinstance(given, str):
        config, where = given, "mcp"
    elif _is_file(given, home):
        path = home / Path(given).expanduser()
        config, where, home = _read(path), given, _workspace_of(path, home)
    else:
        config, where = _entry_of(given), "--mcp"
    entries = [Entry(name, entry, home, where) for name, entry in _entries(config, where).items()]
    return [entry.server() for entry in entries if entry.is_enabled]


def _entry_of(line: str) -> dict[str, Any]:
    """Parses a URL or a shell-style command, with any NAME=value in front. Backslashes stay, for Windows paths."""
    if _is_address(line):
        return {"url": line}
    reader = shlex.shlex(line, posix=True)
    reader.whitespace_split, reader.escape, reader.commenters = True, "", ""
    try:
        words, env = [line] if os.path.isfile(line) else list(reader), {}
    except ValueError:
        raise UsageError("--mcp has a quote that is never closed.") from None
    while words and (assignment := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[0], re.S)):
        env[assignment[1]], words = assignment[2], words[1:]
    if not words:
        raise UsageError("--mcp takes a command, an address or a .json file, as in: --mcp mcp-server-time")
    return {"command": words[0], "args": words[1:], "env": env}


def _own_name(entry: Mapping[str, Any]) -> str:
    if url := entry.get("url") or entry.get("httpUrl") or entry.get("serverUrl"):
        try:
            return clean(urlsplit(str(url)).netloc.rpartition("@")[2])
        except ValueError:
            raise UsageError("That MCP server's address can't be read. Write it as http://HOST:PORT/PATH.") from None
    parts = (entry.get("command") or "", entry.get("args") or ())
    whole = [str(word) for part in parts for word in (part if isinstance(part, list | tuple) else [part])]
    words = [PureWindowsPath(clean(word)).name for word in whole]
    names = [re.sub(r"\.(py|m?js|exe|cmd)$|@.*", "", word) for word in words if "=" not in word]
    return one_line(next((name for name in names if not _LAUNCHERS.fullmatch(name)), words[0]), 60)


def _read(path: Path) -> Any:
    import json5

    text, is_toml = read_text(path, limits.CONFIG_BYTES), path.suffix.lower() == ".toml"
    try:
        return tomllib.loads(text) if is_toml else json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as error:
        why = one_line(clean(str(error)), 100).replace("<string>:", "line ")
        problem = f"isn't TOML ({why})" if is_toml else f"isn't JSON ({why}). It should look like {_EXAMPLE}"
        raise UsageError(f"{path} {problem}.") from None


def _workspace_of(path: Path, home: Path) -> Path:
    """The project of a file such as .vscode/mcp.json or .mcp.json. For any other file it is `home`."""
    path = path.parent.resolve() / path.name
    project = path.parent.parent if path.parent.name.startswith(".") else path.parent if path.name[0] == "." else home
    return home if project == Path.home().resolve() else project


def _entries(config: Any, where: str) -> dict[str, Mapping[str, Any]]:
    """Each server's entry by its name, less those that the config's own lists leave out."""
    mask_as_written(config)
    match config:
        case {"command": str() | [_, *_]} | {"url": str()} | {"httpUrl": str()} | {"serverUrl": str()}:
            return {_own_name(config): config}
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
