"""Reads what `--mcp` names: a command, an address, or a file of several servers. No file is read unless named."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.redaction import clean
from agent_magics.tools.mcp import config_file
from agent_magics.tools.mcp.entry import Entry, Server, mask_as_written

Given: TypeAlias = str | Mapping[str, Any]
"""An `--mcp` value. In Python it may also be a dict, in the form of the config file."""
_LAUNCHERS = re.compile(r"-.*|python[\d.]*|py|uvx?|npx|node|pipx|docker|deno|bunx?|run|tool", re.I)


def _is_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _is_file(text: str, home: Path) -> bool:
    is_named = text.lower().endswith(config_file.SUFFIXES) and not _is_address(text)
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
        config, where, home = config_file.read(path), given, config_file.workspace_of(path, home)
    else:
        config, where = _entry_of(given), "--mcp"
    entries = [Entry(name, entry, home, where) for name, entry in _entries(config, where).items()]
    return [entry.server() for entry in entries if entry.is_enabled]


def _entries(config: Any, where: str) -> dict[str, Mapping[str, Any]]:
    mask_as_written(config)
    match config:
        case {"command": str() | [_, *_]} | {"url": str()} | {"httpUrl": str()} | {"serverUrl": str()}:
            return {_own_name(config): config}
    return config_file.entries(config, where)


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
