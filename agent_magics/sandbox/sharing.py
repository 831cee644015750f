"""A variable that generated code is given: its fingerprint, and the pickle in which it travels."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import pickle
import shutil
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from agent_magics.core import tables
from agent_magics.core.errors import UsageError, one_line
from agent_magics.sandbox.workdir import temporary_folder

MOST_CELLS_AS_TEXT = 100_000
_BYTES_AT_ONCE = 1 << 24
Progress = Callable[[str, int], None]
"""Called with a variable's name and the bytes written so far, and with no name at the end. May raise to stop."""
_ROWS_AT_ONCE = 1 << 17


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
            return f"bytes:{self._refusing(lambda: _hash_in_columns(self.value))}"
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


def _hash_in_columns(value: Any) -> str:
    """Hashes a table or array. Numbers and times are hashed as raw bytes, which is fast, and all else as text."""
    digest = hashlib.sha256()
    for label, column in _columns(value):
        digest.update(repr((label, len(column))).encode(errors="replace"))
        for start in range(0, len(column), _ROWS_AT_ONCE):
            cells = getattr(column, "iloc", column)[start : start + _ROWS_AT_ONCE]
            for array in map(_steadied, arrays := _as_arrays(cells)):
                digest.update(array.dtype.str.encode())
                digest.update(array.view("u1"))
            if not arrays:
                digest.update(_as_text(cells).encode(errors="replace"))
    return digest.hexdigest()[:16]


def _columns(value: Any) -> Iterator[tuple[Any, Any]]:
    if tables.is_pandas(value):
        index = value.index
        levels = [] if hasattr(index, "step") else [index.get_level_values(level) for level in range(index.nlevels)]
        yield index.names if levels else repr(index), ()
        for label, column in (*enumerate(levels), *tables.columns_of(value)):
            if column.dtype == "category":
                yield from ((label, column.array.categories), (label, column.array.codes))
            else:
                yield (label, str(getattr(column.dtype, "tz", ""))), column
    elif tables.as_narwhals(value) is not None:
        yield from (((label, str(column.dtype)), column) for label, column in tables.columns_of(value))
    else:
        yield value.shape, value.reshape(-1)


def _as_arrays(cells: Any) -> list[Any]:
    """A column's numbers or times as a numpy array, plus its null mask if it has one. Empty for other types."""
    dtype = cells.dtype
    if hasattr(cells, "null_count"):
        return _narwhals_arrays(cells) if importlib.util.find_spec("numpy") else []  # polars works without numpy
    if getattr(dtype, "kind", "O") not in "biufcmM" or getattr(dtype, "char", "d") in "gG":  # long doubles have padding
        return []
    import numpy

    if isinstance(cells, numpy.ma.MaskedArray):
        return [cells.filled(0), numpy.ma.getmaskarray(cells)]
    if isinstance(dtype, numpy.dtype):
        return [numpy.asarray(cells)]
    if getattr(dtype, "tz", None):
        return [cells.array.tz_convert(None).to_numpy()]
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf":
        return [cells.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), numpy.asarray(cells.isna())]
    return []


def _narwhals_arrays(cells: Any) -> list[Any]:
    import narwhals

    if cells.dtype in (narwhals.Datetime, narwhals.Duration, narwhals.Date, narwhals.Boolean):
        cells = cells.cast(narwhals.Int32 if cells.dtype == narwhals.Date else narwhals.Int64)
    if not cells.dtype.is_numeric() or cells.dtype in (narwhals.Decimal, narwhals.Int128, narwhals.UInt128):
        return []
    return [cells.fill_null(0).to_numpy(), cells.is_null().to_numpy()]


def _steadied(array: Any) -> Any:
    """Normalises what differs between machines: the unit that pandas chose for times, and the sign of a NaN."""
    import numpy

    if array.dtype.kind in "mM" and array.dtype.str.endswith("s]"):
        common = array.astype(f"{array.dtype.kind}8[us]")
        array = common if common.astype(array.dtype).tobytes() == array.tobytes() else array
    array = numpy.ascontiguousarray(array)
    if array.dtype.kind == "f" and (is_nan := numpy.isnan(array)).any():
        return numpy.where(is_nan, array.dtype.type("nan"), array)
    return array


def _as_text(cells: Any) -> str:
    items = tables.plain_values(cells) if hasattr(cells, "null_count") else cells.tolist()
    kinds = {*map(type, items)}
    if kinds == {str} and (joined := "\0".join(items)).count("\0") < len(items):  # far faster than repr
        return f"\0{joined}"
    return repr(items if kinds <= {str, int, float, bool, type(None)} else [*map(_cell_text, items)])
