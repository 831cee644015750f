"""Finds keys and addresses in the environment, `.env` and Colab's secrets."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.files import read_text
from agent_magics.core.redaction import SECRET_NAME, protect, protect_keys_in
from agent_magics.models import config_files
from agent_magics.models.config_files import as_key, file_of
from agent_magics.models.providers import PROVIDERS, Provider

PLACEHOLDER = "agent-magics-placeholder-and-no-key"
"""What capture puts in place of a key that isn't set."""
KEY_VARIABLES = [name for provider in PROVIDERS.values() for name in provider.keys]
_silent_colabs: set[ModuleType] = set()
"""Holds Colab's module once its page has failed to answer, since each try would take ten seconds more."""


class Found(NamedTuple):
    value: str
    origin: str
    """Where it was found, in words."""


def given(key: str) -> Found:
    """Wraps a key given in an `llm_config`, with its origin."""
    return Found(key, str(file_of(key) or "its config"))


def find(name: str) -> Found | None:
    if (value := os.environ.get(name, "").strip()) and PLACEHOLDER not in value:
        return Found(value, f"{name} in the environment")
    return _in_dotenv(name)


def _in_dotenv(name: str) -> Found | None:
    path = config_files.nearest_dotenv()
    return Found(value, f"{name} in {path}") if path and (value := config_files.dotenv_value(path, name)) else None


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


def find_key(provider: Provider, address: str = "") -> Found | None:
    """Finds the provider's key. For an address from `.env`, that file's own key comes first."""
    is_from_dotenv = file_of(address) and file_of(address) == config_files.nearest_dotenv()
    for look_up in (*([_in_dotenv] if is_from_dotenv else []), find, _colab_secret):
        for name in provider.keys:
            if (found := look_up(name)) and found.value:
                return found._replace(value=as_key(found.value))
    return None


def checked(key: Found) -> Found:
    if not key.value.isascii() or not key.value.isprintable() or " " in key.value:
        raise UsageError(f"The key from {key.origin} holds a space or a character that no key has. Copy it again.")
    return key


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
    """Masks the keys in the environment and in config files nearby, since a tool may read any of them."""
    for name in filter(SECRET_NAME.search, list(os.environ)):
        if PLACEHOLDER not in os.environ[name]:
            protect(os.environ[name])
    protect_keys_in(os.environ.get(config_files.CONFIG_LIST, ""))
    with contextlib.suppress(OSError):  # the current folder may have been deleted
        for path in config_files.found_nearby():
            _protect_file(path, path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=16)
def _protect_file(path: Path, changed: int) -> None:
    """Masks a file's keys without parsing it, so that a syntax error elsewhere leaves no key unmasked."""
    with contextlib.suppress(UsageError):  # a read error is reported later, if the file is needed
        protect_keys_in(read_text(path, limits.CONFIG_BYTES))
