"""A variable that generated code is given: its fingerprint, and the pickle in which it travels."""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
import shutil
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from agent_magics.core import tables
from agent_magics.core.errors import UsageError, one_line
from agent_magics.sandbox.column_hash import hash_in_columns
from agent_magics.sandbox.workdir import temporary_folder

MOST_CELLS_AS_TEXT = 100_000
_BYTES_AT_ONCE = 1 << 24
Progress = Callable[[str, int], None]
"""Called with a variable's name and the bytes written so far, and with no name at the end. May raise to stop."""


class SharedValue:
    """A `--share` variable. The rows of a batch use the same one, so it is hashed and pickled only once."""

    def __init__(self, name: str, value: Any) -> None:
        self.name, self.value = name, value
        self._file: Path | None = None
        self._lock = threading.Lock()
        self.version = ""
        """A checksum of the pickle, by which a stateful process knows whether it has this value already."""

    @functools.cached_property
    def is_hashed_in_columns(self) -> bool:
        """Whether to hash its bytes rather than its text, which would be slow to make or, for polars, unstable."""
        is_large = hasattr(self.value, "shape") and tables.size_of(self.value) > MOST_CELLS_AS_TEXT
        return is_large or tables.as_narwhals(self.value) is not None

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the data that is equal on any machine. It is part of the formats of recordings and of the cache."""
        if self.is_hashed_in_columns:
            return f"bytes:{self._refusing(lambda: hash_in_columns(self.value, _cell_text))}"
        text = self._refusing(lambda: _stable_text(self.value))
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]

    def _refusing(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:
            fix = "Make room there." if isinstance(error, OSError) else "Share plain data or tables."
            raise UsageError(f"Can't share {self.name}: {one_line(error)}. {fix}") from None

    def link_as(self, path: Path, progress: Progress) -> None:
        """Links the pickle into a folder that the code can't write. Pickles only go into the sandbox, never out."""
        with self._lock:
            if not (self._file and self._file.exists()):
                self._file = self._refusing(lambda: self._pickled(progress))
            assert self._file
            try:
                os.link(self._file, path)
            except OSError:  # some file systems have no hard links
                shutil.copyfile(self._file, path)

    def _pickled(self, progress: Progress) -> Path:
        path = temporary_folder("shared") / "value"
        try:
            with path.open("wb") as file:
                pickle.dump(self.value, writer := _Reporting(file, functools.partial(progress, self.name)), protocol=5)
                self.version = f"{file.tell()} {writer.checksum}"
        except BaseException:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise
        return path

    def remove_file(self) -> None:
        """Deletes the pickle. It is written again if it is needed again, as by a fork."""
        file, self._file = self._file, None
        if file:
            shutil.rmtree(file.parent, ignore_errors=True)


class _Reporting:
    def __init__(self, file: BinaryIO, progress: Callable[[int], None]) -> None:
        self._file, self._progress, self.checksum = file, progress, 0

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        for start in range(0, len(view), _BYTES_AT_ONCE):
            self._file.write(piece := view[start : start + _BYTES_AT_ONCE])
            self.checksum = zlib.crc32(piece, self.checksum)
            self._progress(self._file.tell())


def _cell_text(item: Any) -> str:
    return _stable_text(item) if isinstance(item, list | dict | set) or hasattr(item, "shape") else str(item)


def _stable_text(value: Any) -> str:
    if hasattr(value, "to_csv"):
        return str(value.to_csv(lineterminator="\n"))
    if hasattr(value, "tolist"):
        return repr(value.tolist())
    if isinstance(value, dict):
        return repr([(key, _stable_text(item)) for key, item in value.items()])
    if isinstance(value, list | tuple | set | frozenset):
        items = [_stable_text(item) for item in value]
        return repr(items if isinstance(value, list | tuple) else sorted(items))
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    return pickle.dumps(value, protocol=4).hex()
