"""Reading and writing the user's files."""

from __future__ import annotations

import codecs
import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.core.ids import new_id


@contextlib.contextmanager
def opened(path: Path, limit: int, error: type[UsageError] = UsageError, name: str = "") -> Iterator[BinaryIO]:
    """Opens a file for reading, unless it is over the size limit. Errors call it by `name`, if one is given."""
    name = name or str(path)
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise error(_over_limit(name, limit))
            yield file
    except FileNotFoundError:
        raise MissingFileError(f"There is no file “{name}”. Check the name and the folder.") from None
    except OSError as problem:
        raise error(f"Can't read {name}: {problem.strerror or problem}.") from None


def _over_limit(name: Path | str, limit: int) -> str:
    return f"{name} is over the limit of {limit:,} bytes. Check that it is the right file."


def read_bytes(path: Path, limit: int, error: type[UsageError] = UsageError) -> bytes:
    with opened(path, limit, error) as file:
        data = file.read(limit + 1)
    if len(data) > limit:  # a pipe has no size to check beforehand
        raise error(_over_limit(path, limit))
    return data


def read_text(path: Path, limit: int, error: type[UsageError] = UsageError) -> str:
    return as_text(read_bytes(path, limit, error), path, error)


def as_text(data: bytes, path: Path | str, error: type[UsageError] = UsageError, *, errors: str = "strict") -> str:
    """Decodes UTF-8, or UTF-16 with a byte order mark, which Windows' PowerShell and Excel write."""
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as problem:
        line = data.count(b"\n", 0, problem.start) + 1
        raise error(f"{path}, line {line}: the text isn't UTF-8. Save the file as UTF-8.") from None
    if "\0" in text:
        raise error(f"{path}, line 1: the text isn't UTF-8. Save the file as UTF-8.")
    return text


def write_atomically(path: Path, content: str | bytes, *, is_private: bool = False) -> None:
    """Leaves either the old file or the whole new one."""
    draft = path.with_name(f".{new_id()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=functools.partial(os.open, mode=0o600 if is_private else 0o666)) as file:
                file.write(content.encode() if isinstance(content, str) else content)
                os.fsync(file.fileno())
            if path.exists() and not is_private:
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as problem:
        raise UsageError(f"Can't write {path}: {problem.strerror}. Choose another place.") from None


def lessons_folder() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / "notebooks"
    return in_wheel if in_wheel.is_dir() else package.parent / "notebooks"


LESSONS_EDITION = 2


def lesson_file(name: str) -> Path:
    """The path of a data file, or a folder of them, that comes with the lessons.

    Args:
        name: Its name.
    """
    folder = lessons_folder() / "data"
    if not (folder / name).exists():
        names = sorted(entry for entry in os.listdir(folder) if entry != "__pycache__")
        raise MissingFileError(f"The lessons have no file {name!r}, only {', '.join(names)}.")
    return folder / name
