"""The files that keys and addresses are found in, and values that remember which file they came from."""

from __future__ import annotations

import functools
import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.files import read_text
from agent_magics.core.redaction import SECRET_NAME, Secret, protect

DOTENV, CONFIG_LIST = ".env", "OAI_CONFIG_LIST"
_CURLY_QUOTES = "“”‘’"
_REFERENCE = re.compile(r"\$\{([^}:]*)(?::-([^}]*))?\}")


class FromFile(str):
    """A string that remembers its source file, even through a user's `llm_config`, so `key_rule` can check it."""

    file: Path


class _KeyFromFile(FromFile, Secret):
    pass


def from_file(value: str, file: Path | None) -> str:
    """The value, marked with its file if it has one. A key stays hidden."""
    if file is None:
        return value
    marked = (_KeyFromFile if isinstance(value, Secret) else FromFile)(value)
    marked.file = file.absolute()
    return marked


def file_of(value: object) -> Path | None:
    """The file that a value was read from. None for a value from the environment, a cell or Colab's secrets."""
    return value.file if isinstance(value, FromFile) else None


def as_key(value: str) -> str:
    """Registers the value as a key to mask, and keeps the mark of its file."""
    return from_file(protect(value), file_of(value))


def is_foreign(path: Path) -> bool:
    """Whether the file, or the link to it, belongs to an account that is neither this one nor root."""
    return hasattr(os, "geteuid") and not {path.stat().st_uid, path.lstat().st_uid} <= {0, os.geteuid()}


def _dotenvs() -> Iterator[Path]:
    here = Path.cwd()
    return (path for folder in (here, *here.parents) if os.path.isfile(path := folder / DOTENV))


def nearest_dotenv() -> Path | None:
    return next((path for path in _dotenvs() if not is_foreign(path)), None)


def found_nearby() -> list[Path]:
    """Every config file in the places that are searched, whoever owns it."""
    return [*_dotenvs(), *filter(Path.is_file, [Path(CONFIG_LIST).absolute()])]


def notes_on_ignored() -> list[str]:
    return [
        f"{path} belongs to another account, so it is ignored. To use it, make a copy of your own."
        for path in found_nearby()
        if is_foreign(path)
    ]


def dotenv_value(path: Path, name: str) -> str:
    """A variable's value in a `.env` file, or "". `${NAME}` is filled in from that file, never the environment."""
    status = path.stat()
    value = _read_dotenv(path, status.st_mtime_ns, status.st_size).get(name, "").strip()
    if reference := _REFERENCE.search(value):
        raise UsageError(
            f"{name} in {path} refers to {reference[0]:.60}, which that file doesn't set, and nothing is filled in "
            f"from the environment. Write the value itself there, or set {name} in the environment."
        )
    return from_file(value, path)


@functools.lru_cache(maxsize=4)
def _read_dotenv(path: Path, changed: int, size: int) -> Mapping[str, str]:
    from dotenv.parser import parse_stream

    values: dict[str, str] = {}

    def filled(reference: re.Match[str]) -> str:
        return values.get(reference[1], reference[0] if reference[2] is None else reference[2])

    for binding in parse_stream(io.StringIO(read_text(path, limits.CONFIG_BYTES))):
        typed, name, value = binding.original.string, binding.key or "", binding.value or ""
        line = binding.original.line + typed[: len(typed) - len(typed.lstrip())].count("\n")
        if binding.error or (binding.value is None and len(name) > 24):
            raise UsageError(f"{path}, line {line} can't be read. Write NAME=value, and close any quote.")
        if name.endswith("_API_KEY") and any(quote in value for quote in _CURLY_QUOTES):
            raise UsageError(f"{path}, line {line} has curly quotes. Remove them, or use straight ones.")
        if sum(len(filled(one)) for one in _REFERENCE.finditer(value)) > limits.CONFIG_BYTES:
            raise UsageError(f"{path}, line {line} is over {limits.CONFIG_BYTES:,} characters when filled in.")
        values[name] = _REFERENCE.sub(filled, value)
        if SECRET_NAME.search(name):
            protect(values[name])
    return values
