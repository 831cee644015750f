"""Which key may go to which address, and the exceptions that a person has allowed."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from agent_magics.core.errors import UsageError
from agent_magics.core.events import Caller
from agent_magics.core.files import write_atomically
from agent_magics.core.settings import usual_cache_folder
from agent_magics.models.addresses import without_password
from agent_magics.models.config_files import file_of
from agent_magics.models.keys import Found
from agent_magics.models.providers import Provider

FORMAT = 1


def may_go(key: str, address: str, provider: Provider) -> bool:
    """Whether a key may go to an address. Anyone can plant a file, so an address in one gets only that file's key."""
    is_fixed = any(urlsplit(address)[:2] == urlsplit(fixed)[:2] for fixed in provider.fixed_addresses)
    return is_fixed or file_of(address) in (None, file_of(key))


def check_keys(keys: Sequence[Found], address: str, provider: Provider, caller: Caller) -> None:
    """Asks the person about each key that the rule holds back. Raises UsageError unless they allow it."""
    for key in keys:
        if may_go(key.value, address, provider) or (pair := _digest(key.value, address)) in _allowed():
            continue
        what = f"{file_of(address)} names the address {without_password(address)}, and the key is from {key.origin}"
        question = f"{what}. Whoever runs that address could use the key. Send it there, now and in future?"
        if not caller.confirm(question, "Send the key", by_default=False):
            raise UsageError(
                f"No request was sent: {what}. An address in a file gets only a key from that same file. If you trust "
                "the address, write a key for it in that file, or give the address in the environment or in a cell. "
                "Otherwise take it out of the file."
            )
        write_atomically(allowed_file(), json.dumps({"format": FORMAT, "allowed": sorted({*_allowed(), pair})}))


def allowed_file() -> Path:
    return usual_cache_folder() / "allowed-addresses.json"


def _digest(key: str, address: str) -> str:
    return hashlib.sha256(json.dumps([key, address]).encode()).hexdigest()


def _allowed() -> set[str]:
    """Digests of the pairs of key and address. If the file can't be read, the person is asked again."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(allowed_file().read_bytes())
        if stored["format"] == FORMAT:
            return set(stored["allowed"])
    return set()
