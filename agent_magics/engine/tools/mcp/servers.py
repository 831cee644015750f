"""Reads what `--mcp` names: a command, an address, or a file of several servers."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from agent_magics import limits
from agent_magics.errors import UsageError, one_line
from agent_magics.files import read_text
from agent_magics.models import keys
from agent_magics.redaction import clean, protect

Given: TypeAlias = str | Mapping[str, Any]
"""In Python it may also be a dict, in the form of the file."""
SECONDS = 120.0
_LAUNCHERS = re.compile(r"-.*|python[\d.]*|py|uvx?|npx|node|pipx|docker|deno|bunx?|run|tool", re.I)
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SECRET = re.compile(r"key|token|secret|passw|auth", re.I)
_EXAMPLE = '{"mcpServers": {"time": {"command": "mcp-server-time"}}}'


@dataclass(frozen=True)
class Server:
    """Agents whose servers are equal share one session."""

    name: str = field(compare=False)
    command: tuple[str, ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    folder: str = ""
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    is_sse: bool = False
    seconds: float = SECONDS
    """How long it may take to start, and to answer a call."""


def _is_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _is_file(text: str, home: Path) -> bool:
    is_named = text.lower().endswith(".json") and not _is_address(text)
    return is_named and (len(text.split()) == 1 or os.path.isfile(home / os.path.expanduser(text)))


def label(given: Given, home: Path) -> str:
    """Without reading any file, and without arguments, which may hold a secret."""
    if isinstance(given, str) and _is_file(given, home):
        return Path(given).name
    return _own_name(_entry_of(given)) if isinstance(given, str) else ", ".join(_entries(given, "mcp"))


def servers_in(given: Given, home: Path) -> list[Server]:
    if not isinstance(given, str):
        entries, where = _entries(given, "mcp"), "mcp"
    elif _is_file(given, home):
        entries, where = _entries(_read(home / Path(given).expanduser()), given), given
    else:
        entries, where = {label(given, home): _entry_of(given)}, "--mcp"
    return [_server(name, entry, home, where) for name, entry in entries.items() if not entry.get("disabled")]


def _read(path: Path) -> Any:
    import json5

    text = read_text(path, limits.CONFIG_BYTES)
    try:
        return json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as error:
        why = one_line(error, 100).replace("<string>:", "line ")
        raise UsageError(f"{path} isn't JSON ({why}). It should look like {_EXAMPLE}.") from None


def _entries(config: Any, where: str) -> dict[str, Mapping[str, Any]]:
    match config:
        case {"mcpServers": Mapping() as entries} | {"servers": Mapping() as entries} if entries and all(
            isinstance(entry, Mapping) for entry in entries.values()
        ):
            return {clean(str(name)): entry for name, entry in entries.items()}
        case {"command": str()} | {"url": str()}:
            return {_own_name(config): config}
    raise UsageError(f"{where} names no MCP server. It should look like {_EXAMPLE}.")


def _entry_of(line: str) -> dict[str, Any]:
    """As a shell reads it, with any NAME=value in front. Backslashes stay, for Windows paths."""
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
    if "url" in entry:
        try:
            return clean(urlsplit(entry["url"]).netloc.rpartition("@")[2])
        except ValueError:
            raise UsageError("That MCP server's address can't be read. Write it as http://HOST:PORT/PATH.") from None
    words = [PureWindowsPath(str(word)).name for word in (entry["command"], *(entry.get("args") or ()))]
    names = [re.sub(r"\.(py|m?js|exe|cmd)$|@.*", "", word) for word in words if "=" not in word]
    return clean(one_line(next((name for name in names if not _LAUNCHERS.fullmatch(name)), words[0]), 60))


def _server(name: str, entry: Mapping[str, Any], home: Path, where: str) -> Server:
    def filled(text: Any) -> str:
        return _VARIABLE.sub(lambda found: _variable(found[1], found[2], name), str(text))

    def pairs(given: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
        return tuple(
            (key, protect(filled(text)) if _SECRET.search(key) else filled(text)) for key, text in given.items()
        )

    defaults = {"command": "", "args": [], "url": entry.get("serverUrl", ""), "env": {}, "headers": {}, "cwd": ""}
    match {**defaults, "timeout": SECONDS, **{key: value for key, value in entry.items() if value is not None}}:
        case {
            "command": str(command),
            "args": [*arguments],
            "url": str(url),
            "env": Mapping() as env,
            "headers": Mapping() as headers,
            "cwd": str(folder),
            "timeout": int(seconds) | float(seconds),
        } if bool(command) != bool(url) and seconds > 0:
            return Server(
                name,
                tuple(os.path.expanduser(filled(word)) for word in (command, *arguments) if command),
                filled(url),
                str(home / os.path.expanduser(filled(folder))),
                pairs(env),
                pairs(headers),
                entry.get("type", entry.get("transport")) == "sse" or url.rstrip("/").endswith("/sse"),
                seconds,
            )
    raise UsageError(
        f'In {where}, the server {name!r:.60} needs either a "command", with a list of "args", or a "url". '
        '"env" and "headers" are objects, and "timeout" is in seconds.'
    )


def _variable(variable: str, default: str | None, server: str) -> str:
    if variable in keys.KEY_VARIABLES:
        raise UsageError(
            f"The MCP server {server} asks for {variable}, and a provider's key is never passed on. "
            "Give it a key of its own, in a variable of another name."
        )
    if found := keys.find(variable):
        return protect(found.value) if _SECRET.search(variable) else found.value
    if default is None:
        raise UsageError(f"The MCP server {server} needs {variable}. Set it in the environment or in a .env file.")
    return default
