"""Reads one server's entry. Each of its keys is applied, known to be harmless, or refused by name."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agent_magics.core.errors import UsageError, suggestion
from agent_magics.core.redaction import clean
from agent_magics.tools.mcp.secrets import Variables, is_providers_key, mask, mask_arguments, read_env_file
from agent_magics.tools.toolsets import as_tool_name

_SECONDS = 120.0
_MOST_PLAIN_SECONDS = 3600
_ON, _OFF = ("enabled", "isActive"), ("disabled",)
_URL = ("url", "httpUrl", "serverUrl")
_TYPE = ("type", "transport", "transportType")
_ENV, _HEADERS = ("env", "environment"), ("headers", "http_headers")
_ONLY_TOOLS = ("includeTools", "enabledTools", "enabled_tools", "allowedTools", "tools")
_NOT_TOOLS = ("excludeTools", "disabledTools", "disabled_tools")
_TIMEOUTS = ("timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec")
_OTHERS = ("command", "args", "cwd", "envFile", "env_vars", "env_http_headers", "bearer_token_env_var")
_APPLIED = (*_ON, *_OFF, *_URL, *_TYPE, *_ENV, *_HEADERS, *_ONLY_TOOLS, *_NOT_TOOLS, *_TIMEOUTS, *_OTHERS)
# Keys that are safe to ignore: they describe a server, or skip another program's approval prompts.
_HARMLESS = re.compile(
    r"[_$/#].*|name|title|description|comment|note|icon|version|gallery|source|dev|watchPaths|required|"
    r"extensionName|alwaysLoad|supports_parallel_tool_calls|autoApprove|alwaysAllow|trust"
)
_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http", "remote": ""}


@dataclass(frozen=True)
class Server:
    """An MCP server's settings. Agents whose servers are equal share one session."""

    name: str = field(compare=False)
    command: tuple[str, ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    folder: str = ""
    env: tuple[tuple[str, str | None], ...] = field(default=(), repr=False)
    """Environment variables. None removes one that the server would inherit."""
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    transport: str = ""
    """For an address: "http", "sse", or nothing if either may be meant."""
    start_seconds: float = _SECONDS
    call_seconds: float = _SECONDS
    only_tools: tuple[tuple[str, ...], ...] = ()
    """Allow lists. A tool must be in every one of them."""
    not_tools: tuple[str, ...] = ()
    notes: tuple[str, ...] = field(default=(), compare=False)
    """Notices to show the person."""

    def allows(self, tool: str) -> bool:
        is_wanted = all(any(is_named(tool, name) for name in names) for names in self.only_tools)
        return is_wanted and not any(is_named(tool, name) for name in self.not_tools)


class ServerTrouble(Exception):
    """An MCP server's failure. The message completes a sentence that starts "The MCP server NAME"."""

    def __init__(self, text: str, fix: str = "") -> None:
        super().__init__(text)
        self.fix = fix


def is_named(tool: str, pattern: str) -> bool:
    """Whether a name or glob matches the tool, by the server's name for it or by the one on the cards."""
    return any(name == pattern or fnmatchcase(name, pattern) for name in (tool, as_tool_name(tool)))


def mask_as_written(config: Any) -> None:
    """Masks the secrets in a raw config, even in disabled or refused entries, since a tool may read the file."""
    for key, value in config.items() if isinstance(config, Mapping) else ():
        if key in (*_ENV, *_HEADERS) and isinstance(value, Mapping):
            for name, text in value.items():
                mask(str(name), str(text))
        elif key in ("command", "args", *_URL):
            mask_arguments([str(word) for word in (value if isinstance(value, list | tuple) else [value])])
        mask_as_written(value)


class Entry:
    def __init__(self, name: str, given: Mapping[str, Any], workspace: Path, where: str) -> None:
        self._name, self._workspace, self._where = name, workspace, where
        self._given = {key: value for key, value in given.items() if value is not None}
        self._variables = Variables(name, workspace)
        self._notes: list[str] = []

    @property
    def is_enabled(self) -> bool:
        return all(map(self._flag, self._present(_ON))) and not any(map(self._flag, self._present(_OFF)))

    def server(self) -> Server:
        self._check_keys()
        command, url = self._command(), self._url()
        if bool(command) == bool(url):
            raise self._wrong('needs either a "command", with a list of "args", or a "url".')
        both = self._seconds("timeout") or _SECONDS
        return Server(
            self._name,
            command,
            url,
            self._path("cwd"),
            tuple(self._env().items()),
            tuple(self._headers().items()),
            self._transport(url),
            self._seconds("startup_timeout_sec", "s") or self._seconds("startup_timeout_ms", "ms") or both,
            self._seconds("tool_timeout_sec", "s") or both,
            tuple(tuple(self._texts(key)) for key in self._present(_ONLY_TOOLS)),
            tuple(name for key in _NOT_TOOLS for name in self._texts(key)),
            tuple(self._notes),
        )

    def _wrong(self, problem: str) -> UsageError:
        return UsageError(clean(f"In {self._where}, the server {self._name!r:.60} {problem}"))

    def _present(self, keys: tuple[str, ...]) -> list[str]:
        return [key for key in keys if key in self._given]

    def _check_keys(self) -> None:
        for key, value in self._given.items():
            is_idle = key in ("oauth", "sandboxEnabled") and value is False  # switches off what isn't done here anyway
            if not (key in _APPLIED or _HARMLESS.fullmatch(str(key)) or is_idle):
                fix = suggestion(str(key), _APPLIED) or " Remove it, if the server may run without it."
                raise self._wrong(f'has "{key!s:.60}", which can\'t be applied here.{fix}')
        if isinstance(self._given.get("tools"), Mapping):
            raise self._wrong('has settings under "tools", which can\'t be applied here. Use --confirm instead.')

    def _flag(self, key: str) -> bool:
        if (written := str(self._given[key]).lower()) not in ("true", "false", "1", "0"):
            raise self._wrong(f'needs true or false for "{key}".')
        return written in ("true", "1")

    def _text(self, value: Any, key: str) -> str:
        if not isinstance(value, str | int | float | os.PathLike) or "\0" in str(value):
            raise self._wrong(f'needs text in "{key}".')
        return json.dumps(value) if isinstance(value, bool) else str(value)

    def _texts(self, key: str) -> list[str]:
        if not isinstance(values := self._given.get(key, ()), list | tuple):
            raise self._wrong(f'must come with a list of "{key}", as in ["a", "b"].')
        return [self._text(value, key) for value in values]

    def _pairs(self, *keys: str) -> dict[str, str | None]:
        pairs: dict[str, str | None] = {}
        for key in self._present(keys):
            if not isinstance(given := self._given[key], Mapping):
                raise self._wrong(f'needs an object for "{key}", as in {{"NAME": "value"}}.')
            pairs |= {str(name): None if value is None else self._text(value, key) for name, value in given.items()}
        return pairs

    def _filled(self, key: str, *, is_place: bool = False) -> str:
        return self._variables.filled(self._text(self._given.get(key, ""), key), is_place=is_place)

    def _path(self, key: str) -> str:
        return str(self._workspace / os.path.expanduser(self._filled(key, is_place=True)))

    def _command(self) -> tuple[str, ...]:
        given, arguments = self._given.get("command"), self._texts("args")
        if not given:
            return ()
        first = self._texts("command") if isinstance(given, list | tuple) else [self._text(given, "command")]
        words = [self._variables.filled(word, is_place=not place) for place, word in enumerate(first + arguments)]
        mask_arguments(words)
        return tuple(map(os.path.expanduser, words))

    def _url(self) -> str:
        urls = {self._filled(key, is_place=True).strip() for key in self._present(_URL)} - {""}
        if len(urls) > 1:
            raise self._wrong(f"has two addresses, in {' and '.join(self._present(_URL))}. Keep one.")
        mask_arguments([url := next(iter(urls), "")])
        if url and not _is_web_address(url):
            raise self._wrong("has an address that can't be read. Write it as http://HOST:PORT/PATH.")
        return url

    def _transport(self, url: str) -> str:
        transport = "http" if "httpUrl" in self._given else ""
        for key in self._present(_TYPE):
            kind = _TRANSPORTS.get(re.sub(r"[-_]", "", written := self._text(self._given[key], key)).lower())
            if kind is None or (kind == "stdio") == bool(url):
                raise self._wrong(
                    f'has the "{key}" {written!r:.40}. Use "stdio" with a "command", and "http" or "sse" with a "url".'
                )
            transport = kind
        return (transport or ("sse" if urlsplit(url).path.rstrip("/").endswith("/sse") else "")) if url else ""

    def _env(self) -> dict[str, str | None]:
        env: dict[str, str | None] = {}
        if self._given.get("envFile"):
            for name, value in read_env_file(Path(self._path("envFile"))).items():
                mask(name, value)
                if is_providers_key(name):
                    self._notes.append(f"{name} in the envFile of {self._name} is a provider's key, and is left out.")
                else:
                    env[name] = value
        for name in self._texts("env_vars"):
            env[name] = self._variables.filled(f"${{{name}:-}}") or None
        for name, written in self._pairs(*_ENV).items():
            env[name] = filled = written and self._variables.filled(written)
            mask(name, filled or "")
        return env

    def _headers(self) -> dict[str, str]:
        written = self._pairs(*_HEADERS)
        written |= {name: f"${{{one}}}" for name, one in self._pairs("env_http_headers").items() if one}
        if variable := self._given.get("bearer_token_env_var"):
            written["Authorization"] = f"Bearer ${{{variable}}}"
        headers = {name: self._variables.filled(text).strip() for name, text in written.items() if text is not None}
        for name, value in headers.items():
            mask(name, value)
            if not ((name + value).isascii() and (name + value).isprintable()):
                raise self._wrong(f"has a character that can't be sent in its header {name!r:.60}. Copy it again.")
        return headers

    def _seconds(self, key: str, unit: str = "") -> float | None:
        """A timeout in seconds. Without a unit, some programs mean seconds, up to an hour, and others milliseconds."""
        if key not in self._given:
            return None
        found = re.fullmatch(r"(\d+(?:\.\d*)?) *(m?s)?", str(self._given[key]).strip())
        if not (found and (number := float(found[1]))):
            raise self._wrong(f'needs a number above 0 for "{key}", such as 30, "30s" or "500ms".')
        if not (unit := found[2] or unit):
            is_round, is_large = number % 1000 == 0, number > _MOST_PLAIN_SECONDS
            if is_round != is_large:
                raise self._wrong(f'has a "{key}" that could be "{found[1]}s" or "{found[1]}ms". Write one of those.')
            unit = "ms" if is_large else "s"
        return number / 1000 if unit == "ms" else number


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
