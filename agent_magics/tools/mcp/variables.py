"""Fills in the variables of a server's entry."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path

from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.files import read_text
from agent_magics.models import keys
from agent_magics.models.config_files import CONFIG_LIST, file_of
from agent_magics.tools.mcp.masking import ADDRESS, mask

# ${...} anywhere, opencode's {env:...} and {file:...}, and Gemini CLI's $NAME as a whole value or the start of a path.
_VARIABLE = re.compile(r"\$\{([^{}]*)\}|\{((?:env|file):[^{}]*)\}|(?:^|(?<=^Bearer ))\$([A-Z_][A-Z0-9_]*)(?=/|$)")
_OF_THE_ENVIRONMENT = re.compile(r"(?:env:)?(\w+)(?::-(.*))?", re.S)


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
        elif is_place or ADDRESS.search(value) or re.search(r"(^|_)(host|url|endpoint|proxy)$", variable, re.I):
            self._place_from_file = f"{variable} in {file}"
        if (secret := self._secret_of_environment) and (place := self._place_from_file):
            raise UsageError(
                f"The MCP server {self._server} would send {secret}, from your environment, to where {place} says. "
                "If you trust that, set both in the environment, or both in that file."
            )
