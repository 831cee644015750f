"""Fills in the variables of a server's entry, and has the secrets among its settings masked from then on."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.files import read_text
from agent_magics.core.redaction import protect
from agent_magics.models import keys
from agent_magics.models.config_files import CONFIG_LIST, file_of

# ${...} anywhere, opencode's {env:...} and {file:...}, and Gemini CLI's $NAME as a whole value or the start of a path.
_VARIABLE = re.compile(r"\$\{([^{}]*)\}|\{((?:env|file):[^{}]*)\}|(?:^|(?<=^Bearer ))\$([A-Z_][A-Z0-9_]*)(?=/|$)")
_OF_THE_ENVIRONMENT = re.compile(r"(?:env:)?(\w+)(?::-(.*))?", re.S)
_SECRET = re.compile(r"key|token|secret|passw|credential|cookie|auth(?!or(?!iz))|(?<![a-z])(pat|pass|pwd|sig)$", re.I)
_PUBLIC = re.compile(r"(^|[_-])(user|name|id|email|region|host|project|lang|model|dir|folder|file|path)$", re.I)
_LIKE_A_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.+/=~:-]{16,}", re.ASCII)
_SCHEME = re.compile(r"^(bearer|basic|token)\s+", re.I)
# Matches name-value pairs inside a text: --token=x, a database's connection string, or headers written as JSON.
_INNER = re.compile(r"""(?<![\w-])([\w-]+)["']? ?[=:] ?(?=["']?((?:(?i:bearer|basic|token) )?[^\s;,"'&]+))""")
_ADDRESS = re.compile(r"(?<![\w+.-])[a-z][\w+.-]*://\S+", re.I)


def is_providers_key(variable: str) -> bool:
    return variable.upper() in (*keys.KEY_VARIABLES, CONFIG_LIST)  # Windows ignores the case


def read_env_file(path: Path) -> dict[str, str]:
    """Reads an env file literally: nothing in it is filled in from the environment."""
    from dotenv.parser import parse_stream

    bindings = list(parse_stream(io.StringIO(read_text(path, limits.CONFIG_BYTES))))
    if wrong := next((one for one in bindings if one.error), None):
        typed = wrong.original.string
        line = wrong.original.line + typed[: len(typed) - len(typed.lstrip())].count("\n")
        raise UsageError(f"{path}, line {line} can't be read. Write NAME=value, and close any quote.")
    return {one.key: one.value for one in bindings if one.key and one.value is not None}


class Variables:
    """Fills in the variables of one server's entry."""

    def __init__(self, server: str, workspace: Path) -> None:
        self._server = server
        self._known = {
            "workspaceFolder": str(workspace),
            "workspaceRoot": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        self._secret_of_environment = self._place_from_file = ""

    def filled(self, text: str, *, is_place: bool = False) -> str:
        """Fills in the variables. `is_place` marks an address, program or path, which decides who gets secrets."""
        return _VARIABLE.sub(lambda found: self._value(found[1] or found[2] or found[3] or "", is_place), text)

    def _value(self, written: str, is_place: bool) -> str:
        if written in self._known:
            return self._known[written]
        if not (found := _OF_THE_ENVIRONMENT.fullmatch(written)):
            raise UsageError(
                f"The MCP server {self._server} has ${{{written:.60}}}, which can't be filled in here. "
                "Write ${NAME} in its place, and set NAME in the environment or in a .env file."
            )
        variable, default = found.groups()
        if is_providers_key(variable):
            raise UsageError(
                f"The MCP server {self._server} asks for {variable}, and a provider's key is never passed on. "
                "Give it a key of its own, in a variable of another name."
            )
        if given := keys.find(variable):
            self._note(variable, given.value, is_place)
            return given.value
        if default is None:
            raise UsageError(
                f"The MCP server {self._server} needs {variable}. Set it in the environment or in a .env file."
            )
        return default

    def _note(self, variable: str, value: str, is_place: bool) -> None:
        """Masks a secret value. Raises if an auto-loaded .env file would choose where an environment secret goes."""
        is_secret = mask(variable, value)
        if not (file := file_of(value)):
            self._secret_of_environment = variable if is_secret else self._secret_of_environment
        elif is_place or _ADDRESS.search(value) or re.search(r"(^|_)(host|url|endpoint|proxy)$", variable, re.I):
            self._place_from_file = f"{variable} in {file}"
        if (secret := self._secret_of_environment) and (place := self._place_from_file):
            raise UsageError(
                f"The MCP server {self._server} would send {secret}, from your environment, to where {place} says. "
                "If you trust that, set both in the environment, or both in that file."
            )


def mask(name: str, value: str) -> bool:
    """Masks a variable's or header's value if its name or its form suggests a secret. Returns whether it did."""
    looks_secret = _LIKE_A_TOKEN.fullmatch(_SCHEME.sub("", value.strip())) and not _PUBLIC.search(name)
    return any([_mask_inner(value), bool(_SECRET.search(name) or looks_secret) and _mask_whole(value)])


def mask_arguments(words: Sequence[str]) -> None:
    """Masks secrets in a command line by name only, as after --token, since a versioned package looks like a token."""
    for before, word in zip(["", *words], words, strict=False):
        _mask_inner(word)
        if re.fullmatch(r"-[\w-]+", before) and _SECRET.search(before) and not word.startswith("-"):
            _mask_whole(word)


def _mask_whole(value: str) -> bool:
    """Masks a value, unless it is a path or address, which a model needs, or a variable yet to be filled in."""
    is_path = os.path.exists(value) or os.path.isdir(value.split(os.pathsep)[0])
    if is_path or not value or _ADDRESS.match(value) or re.search(r"\$\{.*\}|(^| )\$[A-Z_][A-Z0-9_]*$", value):
        return False
    for secret in (value, _SCHEME.sub("", value.strip())):
        protect(secret)
        protect(json.dumps(secret)[1:-1])  # also its JSON-escaped form
    return True


def _mask_inner(text: str) -> bool:
    named = [_mask_whole(value) for name, value in _INNER.findall(text) if _SECRET.search(name)]
    return any([*named, *map(_mask_address, _ADDRESS.findall(text))])


def _mask_address(address: str) -> bool:
    try:
        parts = urlsplit(address)
    except ValueError:
        return bool(protect(address))
    fields = [field.partition("=") for field in parts.query.split("&")]
    found = [parts.password or "", *(value for name, _, value in fields if _SECRET.search(name))]
    pieces = (parts.username or "", *parts.path.split("/"))
    found += [piece for piece in pieces if re.fullmatch(r"(?=.*\d)[\w=-]{24,}", piece)]
    masked = [_mask_whole(spelling) for secret in found for spelling in (secret, unquote(secret))]
    return any(masked)
