"""Finds keys and addresses in the environment, `.env` and Colab's secrets."""

from __future__ import annotations

import functools
import io
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from agent_magics import limits
from agent_magics.errors import UsageError
from agent_magics.files import read_text
from agent_magics.models.providers import PROVIDERS, Provider
from agent_magics.redaction import Secret, protect

KEY_VARIABLES = [name for provider in PROVIDERS.values() for name in provider.keys]
_CURLY_QUOTES = "“”‘’"
_silent_colabs: set[ModuleType] = set()
"""Holds Colab's module once its page has failed to answer, since each try would take ten seconds more."""


class Found(NamedTuple):
    value: str
    origin: str


def dotenv_path() -> Path | None:
    here = Path.cwd()
    return next((path for folder in (here, *here.parents) if (path := folder / ".env").is_file()), None)


@functools.lru_cache(maxsize=4)
def _read_dotenv(path: Path, changed: int, size: int) -> dict[str, str | None]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path, limits.CONFIG_BYTES)
    for binding in parse_stream(io.StringIO(text)):
        typed = binding.original.string
        line = binding.original.line + typed[: len(typed) - len(typed.lstrip())].count("\n")
        if binding.error or (binding.key and binding.value is None and len(binding.key) > 24):
            raise UsageError(f"{path}, line {line} can't be read. Write NAME=value, and close any quote.")
        if binding.key in KEY_VARIABLES and any(quote in (binding.value or "") for quote in _CURLY_QUOTES):
            raise UsageError(f"{path}, line {line} has curly quotes. Remove them, or use straight ones.")
    values = dotenv_values(stream=io.StringIO(text))
    for name in KEY_VARIABLES:
        protect(values.get(name) or "")
    return values


def find(name: str) -> Found | None:
    if value := os.environ.get(name, "").strip():
        return Found(value, f"{name} in the environment")
    if path := dotenv_path():
        status = path.stat()
        if value := (_read_dotenv(path, status.st_mtime_ns, status.st_size).get(name) or "").strip():
            return Found(value, f"{name} in {path}")
    return None


def _colab_secret(name: str) -> Found | None:
    if not (colab := sys.modules.get("google.colab")) or colab in _silent_colabs:
        return None
    from google.colab import userdata

    try:
        return Found(userdata.get(name), f"{name} in Colab's secrets")
    except (userdata.SecretNotFoundError, userdata.NotebookAccessError):
        return None
    except userdata.TimeoutException:
        _silent_colabs.add(colab)
        return None


def find_key(provider: Provider) -> Found | None:
    for look_up in (find, _colab_secret):
        for name in provider.keys:
            if (found := look_up(name)) and found.value:
                return found._replace(value=protect(found.value))
    return None


def check_key(key: str, origin: str) -> Secret:
    if not key.isascii() or not key.isprintable() or " " in key:
        raise UsageError(f"The key from {origin} holds a space or a character that no key has. Copy it again.")
    return Secret(key)


def missing_key(provider: Provider) -> UsageError:
    name = provider.keys[0]
    if sys.modules.get("google.colab") in _silent_colabs:
        return UsageError(
            f"No key for {provider.name}: Colab's secrets timed out, as they do unless the notebook is open on Colab's "
            f"own page. Open it there and restart the kernel, or set {name} in the environment or in a .env file."
        )
    misnamed = next((name for name in (".env.txt", "env", "env.txt") if Path(name).is_file()), None)
    return UsageError(
        f"No key for {provider.name}. Set {name} in the environment, in a .env file ({name}=...) "
        "or in Colab's secrets, with notebook access on. To need no key: %agent_config override=local"
        + (f"\nThere is a file named {misnamed}; rename it to .env." if misnamed else "")
    )


def protect_known_keys() -> None:
    """Keys that no model of this run uses must stay out of its outputs too."""
    for name in KEY_VARIABLES:
        if name in os.environ:
            protect(os.environ[name])
