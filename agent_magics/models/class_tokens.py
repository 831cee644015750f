"""A student's tokens, each kept for the address of one class, outside every notebook."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from agent_magics.core.errors import UsageError
from agent_magics.core.files import write_atomically
from agent_magics.core.redaction import protect
from agent_magics.core.settings import usual_cache_folder
from agent_magics.models.keys import Found

FORMAT = 1


def file() -> Path:
    return usual_cache_folder() / "class-tokens.json"


def stored() -> dict[str, str]:
    """By address. If the file can't be read, the student is asked again."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        found = json.loads(file().read_bytes())
        if found["format"] == FORMAT:
            return {address: protect(token) for address, token in found["tokens"].items()}
    return {}


def store(address: str, token: str) -> None:
    tokens = stored() | {address: token}
    write_atomically(file(), json.dumps({"format": FORMAT, "tokens": tokens}), is_private=True)


def token_for(address: str) -> Found:
    if not (token := stored().get(address)):
        raise UsageError(f"There is no token for this class. Run %agent_join {address.removesuffix('/v1')}")
    return Found(token, "%agent_join")
