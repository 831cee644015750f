"""Fills in the variables of a server's entry, and has the secrets among its values masked."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from agent_magics import limits
from agent_magics.errors import UsageError
from agent_magics.files import read_text
from agent_magics.models import keys
from agent_magics.redaction import protect

# ${...} anywhere, opencode's {env:...} and {file:...}, and Gemini CLI's $NAME as a whole value.
_VARIABLE = re.compile(r"\$\{([^{}]*)\}|\{((?:env|file):[^{}]*)\}|(?:^|(?<=^Bearer ))\$([A-Z_][A-Z0-9_]*)$")
_OF_THE_ENVIRONMENT = re.compile(r"(?:env:)?(\w+)(?::-(.*))?", re.S)
_SECRET = re.compile(r"key|token|secret|passw|credential|cookie|auth(?!or(?!iz))|(?<![a-z])(pat|pass|sig)$", re.I)
_PUBLIC = re.compile(r"(^|_)(user|name|id|email|region|host|port|project|lang|model|dir|folder|file|path)$", re.I)
_ADDRESS = re.compile(r"[a-z][\w+.-]*://\S+", re.I)


def mask(name: str, value: str, is_suspect: bool = False) -> bool:
    """Has a secret masked from now on, and says whether there was one. Paths stay, since a model needs them."""
    if address := _ADDRESS.search(value):
        return _mask_parts(address[0])
    is_path = os.path.exists(value) or os.path.isdir(value.split(os.pathsep)[0])
    if is_path or not (_SECRET.search(name) or (is_suspect and not _PUBLIC.search(name))):
        return False
    protect(value)
    protect(re.sub(r"^\s*(bearer|basic|token)\s+", "", value, flags=re.I))
    return True


def mask_arguments(words: list[str]) -> None:
    """Those after an option such as --token, and the secret parts of addresses."""
    for before, word in zip(["", *words], words, strict=False):
        named = re.fullmatch(r"([\w-]+)(?:=|: )(.*)", word, re.S)
        is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
        mask(before if is_value else "", word)
        if named:
            mask(named[1], named[2])


def _mask_parts(address: str) -> bool:
    try:
        parts = urlsplit(address)
    except ValueError:
        return bool(protect(address))
    fields = [field.partition("=") for field in parts.query.split("&")]
    found = [parts.password or "", *(value for name, _, value in fields if _SECRET.search(name))]
    found += [piece for piece in parts.path.split("/") if re.fullmatch(r"(?=.*\d)[\w=-]{24,}", piece)]
    for secret in found:
        protect(secret)
        protect(unquote(secret))
    return any(found)


def is_providers_key(variable: str) -> bool:
    return variable.upper() in keys.KEY_VARIABLES  # Windows ignores the case


def read_env_file(path: Path) -> dict[str, str]:
    """As it is written: nothing in it is filled in from the environment."""
    from dotenv.parser import parse_stream

    bindings = list(parse_stream(io.StringIO(read_text(path, limits.CONFIG_BYTES))))
    if wrong := next((one for one in bindings if one.error), None):
        raise UsageError(
            f"{path} can't be read from line {wrong.original.line}. Write NAME=value, and close any quote."
        )
    return {one.key: one.value for one in bindings if one.key and one.value is not None}


class Variables:
    """Those of one server."""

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
        """`is_place` says that the text decides who gets the server's secrets, as its address does."""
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
        """A .env file is found without being named, so it must not choose where the environment's secrets go."""
        is_secret = mask(variable, value, is_suspect=True)
        if os.environ.get(variable, "").strip():
            self._secret_of_environment = variable if is_secret else self._secret_of_environment
        elif is_place or _ADDRESS.search(value) or re.search(r"(^|_)(host|url|endpoint|proxy)$", variable, re.I):
            self._place_from_file = variable
        if (secret := self._secret_of_environment) and (place := self._place_from_file):
            raise UsageError(
                f"The MCP server {self._server} would send {secret}, from your environment, to where {place} in "
                f"{keys.dotenv_path()} says. If you trust that, set both in the environment, or both in that file."
            )
